"""A study opened on a store: its samples and folds, and the jobs that can be asked of it."""
