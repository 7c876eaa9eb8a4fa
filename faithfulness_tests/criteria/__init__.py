"""What the criteria are written with, and each one's measurement beside the parts of its rule."""
