"""These modules draw plain data with Matplotlib. Each function takes an empty figure, and the data by name."""
