"""Defaults that the command line shows too. Importing them must not bring in the compiler."""

DEFAULT_POLICY = "decima"
DEFAULT_POLICY_BUDGET_S = 1.0
DEFAULT_IDLE_LIMIT_S = 30.0
DEFAULT_OVERDUE_FACTOR = 20.0
DEFAULT_AGEING = 1.0
DEFAULT_SEARCH_CPU = 0.5
MOST_SEARCHED_NODES, MOST_SEARCHED_TASKS = 128, 4000
