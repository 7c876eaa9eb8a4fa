"""Temporal colour constancy estimates the colour of the light from a sequence of frames."""
