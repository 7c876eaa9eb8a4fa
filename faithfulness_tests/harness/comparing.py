"""Before any work: is the file to compare with one that this run can be compared with?"""

from pathlib import Path
from typing import Any

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.findings.document import Document, read_findings
from faithfulness_tests.findings.score_changes import scores_in
from faithfulness_tests.harness.earlier import earlier_file
from faithfulness_tests.harness.options import Options
from faithfulness_tests.problems import BadInput, listing


def check_comparison(options: Options, experiment: Experiment, accepted_changes: list[dict[str, Any]]) -> None:
    path = options.compare
    if not path:
        return
    earlier = read_findings(earlier_file(path, options.report))
    if options.max_drop is None:
        return
    scored = {variant for variant, _ in scores_in(earlier)}
    if not scored:
        raise BadInput(
            f"{path} has no deletion score, so --faithfulness-max-drop would check nothing. Add `deletion` or "
            "`citations` to the study's criteria, and make that file again."
        )
    is_replacing = options.write_accepted or scored <= {change["variant"] for change in accepted_changes}
    if not is_replacing:
        _require_same_study(path, earlier, scored, experiment)


def _require_same_study(path: Path, earlier: Document, scored: set[str], experiment: Experiment) -> None:
    """A renamed model keeps its data and its explainers. That run goes ahead, and names the scores that it lost."""
    study = experiment.study
    findings = [row for row in earlier["findings"] if row["variant"] in scored]
    names = [explanation.names for explanation in (study.models | study.explanations).values()]

    def shares(part: str) -> bool:
        return bool({row.get(part) for row in findings} & {row[part] for row in names} - {None})

    old_task = (earlier.get("study") or {}).get("task", {}).get("task")
    same_task = old_task in (None, study.task.words.task)
    same_data = (earlier.get("data") or {}).get("fingerprint") == experiment.samples.fingerprint
    if same_task and (shares("variant") or shares("model") or (same_data and shares("explainer"))):
        return
    raise BadInput(
        f"{path} is of another study: it scores {listing(sorted(scored))}, and this one has "
        f"{listing(study.explanations or study.models)}{'' if same_task else ', for another task'}. Name main's "
        "findings of this study. If you have replaced all of those on purpose, accept that with "
        "--faithfulness-write-accepted=FILE."
    )
