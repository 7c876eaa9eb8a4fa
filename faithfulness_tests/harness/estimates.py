"""How long a run would take: the trainings of a dry run, and the one command's default explainers."""

import time

import torch

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.harness.scheduler import Scheduler, describe
from faithfulness_tests.store.jobs import MODEL, Job

LONG = 600  # seconds
# For one sample, if no test stops early: two maps' removals for three criteria, the blind maps and the reference. A
# backward pass counts as two.
REMOVALS = 2 * 3 * 6 + 2 * 6 + 50
INTEGRATING = 3 * 16 * 3
PER_FEATURE = 8  # at most: among a few features, removals repeat


def dry_run(jobs: list[Job], scheduler: Scheduler, raised: dict[Job, str], calls: list[str]) -> dict[str, list[str]]:
    """Return the lines to show, and the errors. `raised` holds the errors that the checks before training met."""
    lines: list[str] = []
    total_seconds = 0.0
    untrained = 0
    errors = {job.variant: message for job, message in raised.items()}
    # One rehearsal serves all folds. It gives the seconds, or a text that says why they are unknown.
    timed: dict[tuple[str, str], float | str] = {}
    models = [job for job in jobs if job.kind == MODEL]
    for job in models:
        if scheduler.stored(job):
            lines.append(f"{'stored':8}{job.label}")
            continue
        if not job.trains:
            lines.append(f"{'load':8}{job.label}")
            continue
        kind = job.variant, job.what
        if kind not in timed:
            try:
                timed[kind] = job.rehearse() if job.rehearse else "by its own loop, whose time is unknown"
            except (Exception, SystemExit) as error:
                timed[kind] = f"it raises {error!r}"
                errors.setdefault(job.variant, describe(job, error))
        untrained += 1
        seconds = timed[kind]
        if isinstance(seconds, str):
            lines.append(f"{'train':8}{job.label} ({seconds})")
            continue
        last_epoch = scheduler.store.read_state("epoch", job.key) or {}
        epochs_done = len(last_epoch.get("losses", ()))
        seconds *= 1 - epochs_done / max(job.epochs, 1)
        total_seconds += seconds
        resumes = f", from epoch {epochs_done + 1}" if epochs_done else ""
        lines.append(f"{'train':8}{job.label} (about {_duration(seconds)}{resumes})")
    unmeasured = sum(not scheduler.stored(job) for job in jobs if job.kind != MODEL)
    lines += [
        f"{untrained} of {len(models)} models would be trained, and {unmeasured} measurements made.",
        f"Training would take about {_duration(total_seconds)} on one worker with this device. Measuring comes on top.",
    ]
    return {"lines": lines + [f"{line}." for line in calls], "errors": list(errors.values())}


def estimate(experiment: Experiment, workers: int) -> str | None:
    [variant] = experiment.study.judged.values()
    model = experiment.load(job_of(experiment, trained, variant.name, 0))
    inputs = model.split.load(model.split.drawn[:1])[0]
    with torch.no_grad():
        model.engine.forward(inputs)  # the first is slower
        began = time.perf_counter()
        model.engine.forward(inputs)
    [cut] = model.split.cut(model.split.drawn[:1], inputs)
    passes = min(REMOVALS, PER_FEATURE * cut.count)
    if variant.sites:
        passes += INTEGRATING
    seconds = (time.perf_counter() - began) * passes * len(model.split.test) / workers
    if seconds < LONG:
        return None
    cheaper = "gradient-rollout" if variant.sites else variant.parsed_explainers[0].name
    return (
        f"this may take up to {seconds / 60:,.0f} minutes, and less where a verdict is clear early. For a quicker "
        f"answer, add --faithfulness-explainer={cheaper}, or --faithfulness-samples=50"
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
