"""Findings in; findings.json, summary.md and index.html out."""
