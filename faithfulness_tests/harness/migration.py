"""Adopting the trainings of a v1 store. Only the release that wrote them can name their keys, so it is asked."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, cast

from faithfulness_tests.criteria.adversarial import adversaries
from faithfulness_tests.criteria.randomisation import shuffled_labels
from faithfulness_tests.criteria.wp2 import twins
from faithfulness_tests.experiments.experiment import Experiments
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Plan, job_of
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.jobs import MODEL, Job, with_needs
from faithfulness_tests.store.recipes import UNKEYED, samples_digest
from faithfulness_tests.store.store import CHECKSUM, Store, is_whole
from faithfulness_tests.study import Study

SCRIPT = Path(__file__).with_name("v1_keys.py")
LEDGER = "adopted.json"  # from each adopted v1 key to its new one
# By the names that the release gave them. The last two are of the study that runs beside the main one.
ROOTS: dict[str, Plan] = {
    "trained": trained,
    "twins": twins,
    "adversaries": adversaries,
    "shuffled_labels": shuffled_labels,
}
ROOTS_BESIDE: dict[str, Plan] = {"classifier": trained, "shuffled_classifier": shuffled_labels}
# Revisions whose networks run that release's weights as it did. A paper-scale training costs GPU-hours.
STILL_OPENS = {"revision paper networks": 2}
LINEAR_INPUT = "those at the paper scale go on reading linear frames, as they were trained to, and new ones don't"


def migrate(experiments: Experiments, checkout: Path, options: dict[str, Any]) -> str:
    """Adopt the study's trainings, for all its variants and criteria. Returns what happened, in a line.

    `options` are those with which the release opens the same study.
    """
    store = experiments[0].store
    layout = checkout / "faithfulness_tests" / "lab" / "store.py"
    if not layout.is_file() or "\nFORMAT = 1\n" not in layout.read_text("utf-8"):
        raise BadInput(
            f"{checkout} is not a checkout of the release that wrote store v1. Make one in a clone of this suite, "
            "with: git worktree add ../release-0.1 ae7e843"
        )
    with store.locks.holding("migration", "the migration"):
        if not _v1_keys(store):
            return f"{store.folder / 'v1'} holds no training to adopt"
        roots = _roots(experiments)
        answer = _ask_release(checkout, roots, experiments, options)
        jobs = with_needs(_root_job(experiments, root, name, fold) for root, name, fold in answer["roots"])
        store.locks.keep(job.key for job in jobs)
        v1_trainings = {(row["subject"], row["fold"], row["what"]): row for row in answer["trainings"]}
        ledger = _ledger(store)
        outcomes: Counter[str] = Counter()
        for job in jobs:
            v1_training = v1_trainings.get((job.variant, job.fold, job.what))
            if job.kind == MODEL and v1_training:
                outcome = _refusal(job, v1_training, ledger) or _copied(job, v1_training["key"], ledger, store)
                outcomes[outcome] += 1
        strangers = len(_unadopted(store) - {row["key"] for row in answer["trainings"]})
    is_paper = outcomes["adopted"] and cast(Study, experiments[0].study).scale == "paper"
    summary = _summary(outcomes, strangers, answer["errors"])
    return f"{summary}; {LINEAR_INPUT}" if is_paper else summary


def unadopted_notice(store: Store) -> str | None:
    waiting = _unadopted(store)
    if not waiting:
        return None
    return (
        f"{store.folder / 'v1'} holds {len(waiting)} training(s) from release 0.1 that have not been adopted. To reuse "
        "them, interrupt this run and add --faithfulness-migrate-from=PATH, where PATH is a checkout of ae7e843"
    )


def _unadopted(store: Store) -> set[str]:
    return _v1_keys(store) - _ledger(store).keys()


def _v1_keys(store: Store) -> set[str]:
    keys: set[str] = set()
    for kind in (MODEL, "epoch"):
        keys.update(file.stem for file in store.folder.glob(f"v1/*.{kind}"))
    return keys


def _ledger(store: Store) -> dict[str, str]:
    path = store.root / LEDGER
    return json.loads(path.read_bytes()) if path.exists() else {}


def _roots(experiments: Experiments) -> list[tuple[str, str, int]]:
    """List each training to ask the release about: the name of its plan, its variant and its fold."""
    study = experiments[0].study
    wanted: list[tuple[str, str]] = []
    for name in study.judged:
        wanted += [(root, name) for root in ROOTS]
    if study.baseline_variant:
        wanted.append(("trained", study.baseline_variant.name))
    for part in study.parts[1:]:
        for name in part.judged:
            wanted += [(root, name) for root in ROOTS_BESIDE]
    return [(root, name, fold) for root, name in wanted for fold in range(study.fold_count)]


def _root_job(experiments: Experiments, root: str, name: str, fold: int) -> Job:
    if root in ROOTS_BESIDE:
        return job_of(experiments[-1], ROOTS_BESIDE[root], name, fold)
    return job_of(experiments[0], ROOTS[root], name, fold)


def _ask_release(
    checkout: Path, roots: list[tuple[str, str, int]], experiments: Experiments, options: dict[str, Any]
) -> dict[str, Any]:
    request = {
        "checkout": str(checkout),
        "path": sys.path,
        "options": options,
        "roots": roots,
        "digits": len(experiments) > 1,
        "v1": str(experiments[0].store.folder / "v1"),
    }
    # In the store, where there is room for frames. The release may decode them again, but never into v1.
    with tempfile.TemporaryDirectory(dir=experiments[0].store.root) as scratch:
        command = [sys.executable, "-B", "-P", str(SCRIPT), scratch]
        done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or f"its process ended with status {done.returncode}"
            raise BadInput(f"The release in {checkout} can't open this study, so nothing was adopted: {cause}")
        return json.loads((Path(scratch) / "answer.json").read_bytes())


def _refusal(job: Job, old: dict[str, Any], ledger: dict[str, str]) -> str | None:
    if (old["data"], samples_digest(old["train"], old["test"])) != (job.recipe["data"], job.recipe["samples"]):
        return "they were trained on other samples than their folds now hold"
    if any(number != STILL_OPENS.get(name, 1) for name, number in job.recipe.items() if name.startswith("revision ")):
        return "this release trains them differently"
    if job.unseen_by_v1 or UNKEYED in job.recipe:
        return "their models hold state that v1's keys left out, so they may be stale"
    if ledger.get(old["key"], job.key) != job.key:
        return "they were adopted before, and their models have changed since"
    if not all(need.key in ledger.values() or "checkpoint" in need.recipe for need in job.needs):
        return "the models that they learned from were not adopted"
    return None


def _copied(job: Job, old_key: str, ledger: dict[str, str], store: Store) -> str:
    """Copy a training into this store, and return the outcome. An unfinished one is adopted too, and resumes."""
    with store.locks.holding(job.key, job.label):
        if store.holds(MODEL, job.key):
            return "adopted" if ledger.get(old_key) == job.key else "they have been trained again since"
        for kind in (MODEL, "epoch"):
            path = store.folder / "v1" / f"{old_key}.{kind}"
            if not path.exists():
                continue
            with path.open("rb") as source:
                if is_whole(source, path.name):
                    source.seek(CHECKSUM)
                    with store.writing(kind, job.key, job.record) as target:
                        shutil.copyfileobj(source, target)
                    ledger[old_key] = job.key
                    with store.replacing(store.root / LEDGER) as file:
                        file.write(json.dumps(ledger).encode())
                    return "adopted"
    return "they are damaged"


def _summary(outcomes: Counter[str], strangers: int, errors: dict[str, str]) -> str:
    parts = [f"adopted {outcomes.pop('adopted', 0)} training(s) from store v1"]
    parts += [f"left {count}, as {why}" for why, count in outcomes.items()]
    if strangers:
        parts.append(f"{strangers} belong to another study, or to other code, settings or library versions")
    parts += [f"that release can't key {name}: {error}" for name, error in errors.items()]
    return "; ".join(parts)
