"""Arrays in, verdict out: pure functions, with no torch, pytest or files."""
