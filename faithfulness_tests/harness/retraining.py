"""Why a run trains what an earlier one had trained."""

from collections.abc import Iterator

from faithfulness_tests.problems import listing
from faithfulness_tests.store.jobs import MODEL, Job
from faithfulness_tests.store.recipes import PHRASES, UNKEYED, differences
from faithfulness_tests.store.store import Record, Store, read_record

IDENTITY = ("variant", "fold", "repeat", "what")


def reasons_to_retrain(pending: list[Job], store: Store) -> Iterator[str]:
    """A line for each reason. A first training needs none, and a model that can't be keyed has said so."""
    trainings = [job for job in pending if job.kind == MODEL and UNKEYED not in job.recipe]
    if not trainings:
        return
    earlier: dict[tuple[object, ...], list[Record]] = {}
    for file in store.root.glob(f"*.{MODEL}"):
        if record := read_record(file):
            earlier.setdefault(_identity(record), []).append(record)
    causes: dict[str, dict[str, None]] = {}
    for job in trainings:
        causes.setdefault(job.variant, {}).update(
            dict.fromkeys(_causes(job, earlier.get(_identity(job.record), []), store))
        )
    variants: dict[str, list[str]] = {}
    for variant, found in causes.items():
        if own := [cause for cause in found if cause != PHRASES["needs"]] or list(found):
            variants.setdefault(listing(own, limit=5), []).append(variant)
    yield from (f"retraining {listing(names, limit=16)}: {reason}" for reason, names in variants.items())


def _causes(job: Job, earlier: list[Record], store: Store) -> list[str]:
    """Against the earlier training that is most like this one."""
    if store.path(MODEL, job.key).exists():
        return ["a stored model was damaged"]
    return min((differences(record["recipe"], job.recipe) for record in earlier), key=len, default=[])


def _identity(record: Record) -> tuple[object, ...]:
    return tuple(record.get(name) for name in IDENTITY)
