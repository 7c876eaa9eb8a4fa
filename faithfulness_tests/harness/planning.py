"""Before any work: check all input, and find the jobs that the selected tests need."""

from faithfulness_tests.compat.migration import migrate, unadopted_notice
from faithfulness_tests.experiments.experiment import Experiments
from faithfulness_tests.harness.accepted import read_accepted
from faithfulness_tests.harness.loading import require_writable
from faithfulness_tests.harness.options import Options
from faithfulness_tests.harness.retraining import reasons_to_retrain
from faithfulness_tests.harness.scheduler import Scheduler
from faithfulness_tests.harness.trying_out import faults
from faithfulness_tests.report.findings import read_findings
from faithfulness_tests.store.jobs import Job, with_needs
from faithfulness_tests.store.store import Store


def check_outputs(options: Options, store: Store) -> None:
    require_writable(options.store, "store")
    for folder in (store.root, store.locks.folder):
        require_writable(folder, "store's folder")
    require_writable(options.report, "report folder")
    if target := options.write_accepted:
        require_writable(target.parent, "folder of the accepted file")
        if target.exists():
            read_accepted(target)
    if options.compare:
        read_findings(options.compare)
    store.create()


def plan(
    roots: list[Job], experiments: Experiments, options: Options, scheduler: Scheduler
) -> tuple[list[Job], dict[Job, str]]:
    """All jobs, kept from pruning, and the errors of the models that raised when they were checked."""
    jobs, run_state, say = with_needs(roots), scheduler.run_state, scheduler.progress.say
    scheduler.store.locks.keep(job.key for job in jobs)
    if checkout := options.migrate_from:
        released: dict[str, object] = {name: getattr(options, name) for name in ("study", "seed", "encoder_weights")}
        released["data"] = options.data and str(options.data)
        say(run_state.once("migration", lambda: migrate(experiments, checkout, released)))
    pending = [job for job in jobs if not scheduler.stored(job)]
    raised = faults(pending, experiments[0], scheduler)

    def notices() -> list[str]:
        """By the first worker, before which nothing was trained."""
        lines = list(reasons_to_retrain(pending, scheduler.store))
        if (
            not options.migrate_from
            and any(job.trains for job in pending)
            and (notice := unadopted_notice(scheduler.store))
        ):
            lines.append(notice)
        return lines

    for line in run_state.once("notices", notices):
        say(line)
    return jobs, raised
