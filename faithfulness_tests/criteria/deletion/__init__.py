"""The deletion score, and the one table of it that deletion, the checks of an explainer and the ranking read."""
