"""This package holds the two papers' tasks, their studies, and their chapters of the report."""
