"""What the criteria are written with, and what their verdicts add up to."""
