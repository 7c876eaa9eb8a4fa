"""Keys, entries, jobs and training."""
