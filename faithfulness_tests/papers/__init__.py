"""The two papers: their tasks, their studies, and their chapters of the report."""
