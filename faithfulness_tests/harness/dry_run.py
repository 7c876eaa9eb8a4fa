"""What a run would train, and how long that would take."""

from faithfulness_tests.harness.progress import duration
from faithfulness_tests.harness.scheduler import Scheduler, describe
from faithfulness_tests.store.jobs import MODEL, Job


def dry_run(jobs: list[Job], scheduler: Scheduler, raised: dict[Job, str]) -> dict[str, list[str]]:
    """The lines to show, and the errors. `raised` holds those that the checks before training met."""
    lines, total, missing, errors = [], 0.0, 0, {job.variant: message for job, message in raised.items()}
    timed: dict[tuple[str, str], float | str] = {}  # one rehearsal serves all folds
    models = [job for job in jobs if job.kind == MODEL]
    for job in models:
        if scheduler.stored(job) or not job.trains:
            lines.append(f"{'stored' if scheduler.stored(job) else 'load':8}{job.label}")
            continue
        kind = job.variant, job.what
        if kind not in timed:
            try:
                timed[kind] = job.rehearse() if job.rehearse else "by its own loop, whose time is unknown"
            except (Exception, SystemExit) as error:
                timed[kind] = f"it raises {error!r}"
                errors.setdefault(job.variant, describe(job, error))
        seconds, missing = timed[kind], missing + 1
        if isinstance(seconds, str):
            lines.append(f"{'train':8}{job.label} ({seconds})")
            continue
        done = len((scheduler.store.read_state("epoch", job.key) or {}).get("losses", ()))
        seconds *= 1 - done / max(job.epochs, 1)
        total += seconds
        lines.append(f"{'train':8}{job.label} (about {duration(seconds)}{f', from epoch {done + 1}' if done else ''})")
    unmeasured = sum(not scheduler.stored(job) for job in jobs if job.kind != MODEL)
    lines += [
        f"{missing} of {len(models)} models would be trained, and {unmeasured} measurements made.",
        f"Training would take about {duration(total)} on one worker with this device. Measuring comes on top.",
    ]
    return {"lines": lines, "errors": list(errors.values())}
