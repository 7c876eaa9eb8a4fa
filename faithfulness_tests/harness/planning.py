"""Before any work: check all input, find the jobs that the selected tests need, and say why any is redone."""

from collections.abc import Iterator

from faithfulness_tests.experiments.experiment import Experiments
from faithfulness_tests.harness.accepted import read_accepted, read_changes
from faithfulness_tests.harness.loading import require_writable
from faithfulness_tests.harness.migration import migrate, unadopted_notice
from faithfulness_tests.harness.options import Options
from faithfulness_tests.harness.scheduler import Scheduler
from faithfulness_tests.harness.trying_out import faults
from faithfulness_tests.problems import listing
from faithfulness_tests.store.jobs import MODEL, Job, with_needs
from faithfulness_tests.store.recipes import PHRASES, UNKEYED, differences
from faithfulness_tests.store.store import Record, Store, read_record

IDENTITY = ("variant", "fold", "repeat", "what")


def check_outputs(options: Options, store: Store) -> None:
    require_writable(options.store, "store")
    for folder in (store.root, store.locks.folder):
        require_writable(folder, "store's folder")
    require_writable(options.report, "report folder")
    if target := options.write_accepted:
        require_writable(target.parent, "folder of the accepted file")
        if target.exists():
            read_accepted(target)
            read_changes(target)
    store.create()


def plan(
    roots: list[Job], experiments: Experiments, options: Options, scheduler: Scheduler
) -> tuple[list[Job], dict[Job, str]]:
    """Return all jobs, now kept from pruning, and the errors of the models that raised when they were checked."""
    jobs = with_needs(roots)
    run_state = scheduler.run_state
    say = scheduler.progress.say
    scheduler.store.locks.keep(job.key for job in jobs)
    if checkout := options.migrate_from:
        released: dict[str, object] = {name: getattr(options, name) for name in ("study", "seed", "encoder_weights")}
        released["data"] = options.data and str(options.data)
        say(run_state.once("migration", lambda: migrate(experiments, checkout, released)))
    pending = [job for job in jobs if not scheduler.stored(job)]
    raised = faults(pending, experiments[0], scheduler)

    def notices() -> list[str]:
        """The first worker runs this for all, while nothing has been trained yet."""
        trains_anew = not options.migrate_from and any(job.trains for job in pending)
        unadopted = unadopted_notice(scheduler.store) if trains_anew else None
        lines = list(reasons_to_retrain(pending, scheduler.store))
        if unadopted:
            lines.append(unadopted)
        return lines

    for line in run_state.once("notices", notices):
        say(line)
    return jobs, raised


def reasons_to_retrain(pending: list[Job], store: Store) -> Iterator[str]:
    """Yield a line for each reason. A first training needs none, and a model that can't be keyed has said so."""
    trainings = [job for job in pending if job.kind == MODEL and UNKEYED not in job.recipe]
    if not trainings:
        return
    earlier: dict[tuple[object, ...], list[Record]] = {}
    for file in store.root.glob(f"*.{MODEL}"):
        if record := read_record(file):
            earlier.setdefault(_identity(record), []).append(record)
    causes_by_variant: dict[str, list[str]] = {}
    for job in trainings:
        records = earlier.get(_identity(job.record), [])
        causes_by_variant.setdefault(job.variant, []).extend(_causes(job, records, store))
    variants_by_reason: dict[str, list[str]] = {}
    for variant, all_causes in causes_by_variant.items():
        causes = list(dict.fromkeys(all_causes))
        direct_causes = [cause for cause in causes if cause != PHRASES["needs"]]
        if causes:
            reason = listing(direct_causes or causes, limit=5)
            variants_by_reason.setdefault(reason, []).append(variant)
    for reason, variants in variants_by_reason.items():
        yield f"retraining {listing(variants, limit=16)}: {reason}"


def _causes(job: Job, earlier: list[Record], store: Store) -> list[str]:
    """Say why a job is trained again, by comparing it with the earlier training that is most like it."""
    if store.path(MODEL, job.key).exists():
        return ["a stored model was damaged"]
    return min((differences(record["recipe"], job.recipe) for record in earlier), key=len, default=[])


def _identity(record: Record) -> tuple[object, ...]:
    return tuple(record.get(name) for name in IDENTITY)
