"""`burst`: spare nodes for the work that is about to arrive, learned online."""
