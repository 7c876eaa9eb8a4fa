"""The parts of an input that can be removed. One file for each kind."""
