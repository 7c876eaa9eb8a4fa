"""Sequences of frames: the type, the folds, and one reader per format."""
