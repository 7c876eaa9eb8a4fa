"""Arrays in, comparison out. No torch, pytest or files."""
