"""Which node a task goes to: the rules, the learned placer, and how it is trained."""
