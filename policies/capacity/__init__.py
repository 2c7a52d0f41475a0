"""How many nodes to run: a reading goes in, and a number of nodes comes out."""
