"""Explainers: methods that make a map after the model has run. `methods/` has the built-in ones."""
