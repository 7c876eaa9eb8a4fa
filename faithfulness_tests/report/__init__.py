"""The report turns a run's findings into findings.json, summary.md and index.html."""
