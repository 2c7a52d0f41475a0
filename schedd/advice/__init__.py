"""Live capacity advice: how many nodes each group of clusters should run."""
