"""Taking over what release 0.1 stored."""
