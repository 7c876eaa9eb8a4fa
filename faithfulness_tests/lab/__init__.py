"""A study made concrete: its data, and the stored jobs that train and measure its models."""
