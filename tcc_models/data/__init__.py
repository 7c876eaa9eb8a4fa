"""This package holds sequences of frames: their type, their groups, and one reader per format."""
