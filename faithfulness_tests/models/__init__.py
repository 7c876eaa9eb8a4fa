"""A variant, its training, and one trained model."""
