"""Temporal colour constancy: from a sequence of frames to the colour of its light."""
