"""The parts of an input that can be removed."""
