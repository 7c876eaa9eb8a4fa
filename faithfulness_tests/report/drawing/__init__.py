"""Matplotlib drawings of plain data. Each function takes an empty figure, and the data by name."""
