"""Before any training: whatever the run will ask of a model is tried on an untrained one, with a few samples."""

from collections.abc import Callable, Collection

from faithfulness_tests.criteria.measurement import OWN_MEASUREMENT
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.harness.scheduler import Scheduler, describe
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.jobs import GIVEN, MEASUREMENT, Job, with_needs
from faithfulness_tests.store.recipes import is_built_in
from faithfulness_tests.store.seeds import default_modes


def faults(pending: list[Job], experiment: Experiment, scheduler: Scheduler) -> dict[Job, str]:
    """Bad input stops the run. A model that raises is an error for its variant, and isn't trained in vain."""
    for job in (job for job in with_needs(pending) if job.kind == GIVEN):
        if message := _error(job, job.check):  # in every worker, since each has its own copy
            for each in pending:
                if each in job.needs or _needs_any(each, [job.key]):
                    scheduler.fail(each, message)

    def by_first_worker() -> dict[str, str]:
        found = _of_models(pending)
        return found | _of_measurements([job for job in pending if not _needs_any(job, found)], experiment, scheduler)

    messages = scheduler.run_state.once("faults", by_first_worker)
    for job in pending:
        if job.key in messages:
            scheduler.fail(job, messages[job.key])
    return {job: messages[job.key] for job in pending if job.key in messages}


def _of_models(pending: list[Job]) -> dict[str, str]:
    """A network is checked on one fold, and its fault is that of all."""
    made = [job for job in pending if job.kind != GIVEN]
    raised = {(job.variant, job.recipe.get("model")): error for job in made if (error := _error(job, job.check))}
    return {job.key: error for job in made if (error := raised.get((job.variant, job.recipe.get("model"))))}


def _of_measurements(pending: list[Job], experiment: Experiment, scheduler: Scheduler) -> dict[str, str]:
    raised: dict[str, str] = {}  # by explanation
    tried: set[tuple[str, object]] = set()
    for job in pending:
        found = experiment.study.explanations.get(job.variant)
        kind = job.variant, (job.what, *sorted(job.recipe))
        if job.kind != MEASUREMENT or kind in tried or job.variant in raised or not found:
            continue
        is_ours = is_built_in(found.variant.build) and job.what != OWN_MEASUREMENT
        if is_ours and (not found.explainer or found.explainer.built_in):
            continue
        if any(need.trains and not scheduler.stored(need) for need in with_needs([job])):
            tried.add(kind)
            # An explainer may well divide by zero in a network that has learned nothing.
            if error := _error(job, job.try_out, (ArithmeticError,) if found.explainer else ()):
                raised[job.variant] = error
    lost = {job.key: raised[job.variant] for job in pending if job.kind == MEASUREMENT and job.variant in raised}
    asked = {job.variant for job in pending if job.kind == MEASUREMENT and job.what != "errors"}
    for job in (job for job in pending if job.trains):
        names = [name for name, found in experiment.study.explanations.items() if found.variant.name == job.variant]
        if (failed := [name for name in names if name in raised]) and asked.intersection(names) <= raised.keys():
            lost[job.key] = raised[failed[0]]
    return lost


def _needs_any(job: Job, keys: Collection[str]) -> bool:
    return any(need.key in keys for need in with_needs([job]))


def _error(job: Job, attempt: Callable[[], object], harmless: tuple[type[Exception], ...] = ()) -> str | None:
    try:
        with default_modes():
            attempt()
    except BadInput as problem:
        raise BadInput(f"{job.label}: {problem}") from problem
    except harmless:
        return None
    except (Exception, SystemExit) as error:
        return describe(job, error)
    return None
