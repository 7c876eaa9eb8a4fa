"""Whether a model is right for the right reasons."""
