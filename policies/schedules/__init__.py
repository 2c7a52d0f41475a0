"""Whole schedules: a start and a node for every task. `spear` and `graphene` build on this."""
