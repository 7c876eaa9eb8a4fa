"""findings.json: all that a run concluded, worked out from its verdicts and its stored measurements."""
