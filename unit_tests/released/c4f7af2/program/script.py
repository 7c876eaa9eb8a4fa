"""`run`, as a script calls it."""

import studies

from faithfulness_tests import Unfaithful, run

results = run(studies.small, variant=["peaks"], explainer="exact", store="store", report="scripted", seed=0)
results.require_pass()
assert results.report.name == "index.html"
assert results.findings["complete"]
assert set(results.verdicts[results.verdicts.criterion == "deletion"].verdict) == {"pass"}
try:
    run(studies.small, variant="peaks/white", criterion=["deletion"], store="store", report="scripted").require_pass()
except Unfaithful:
    print("The script ran to its end.")
