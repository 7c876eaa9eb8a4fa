"""Trained model in, arrays out."""
