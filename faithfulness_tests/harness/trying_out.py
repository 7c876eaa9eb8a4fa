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
    pretrained = [job for job in with_needs(pending) if job.kind == GIVEN]
    for model in pretrained:
        if message := _error(model, model.check):  # in every worker, since each has its own copy
            for job in pending:
                if job in model.needs or _needs_any(job, [model.key]):
                    scheduler.fail(job, message)

    def by_first_worker() -> dict[str, str]:
        model_faults = _of_models(pending)
        unaffected = [job for job in pending if not _needs_any(job, model_faults)]
        return model_faults | _of_measurements(unaffected, experiment, scheduler)

    messages = scheduler.run_state.once("faults", by_first_worker)
    for job in pending:
        if job.key in messages:
            scheduler.fail(job, messages[job.key])
    return {job: messages[job.key] for job in pending if job.key in messages}


def _of_models(pending: list[Job]) -> dict[str, str]:
    """A network is checked on one fold, and its fault is that of all."""
    made = [job for job in pending if job.kind != GIVEN]
    raised: dict[tuple[str, object], str] = {}  # by network
    for job in made:
        if error := _error(job, job.check):
            raised[_network(job)] = error
    return {job.key: raised[_network(job)] for job in made if _network(job) in raised}


def _network(job: Job) -> tuple[str, object]:
    return job.variant, job.recipe.get("model")


def _of_measurements(pending: list[Job], experiment: Experiment, scheduler: Scheduler) -> dict[str, str]:
    raised: dict[str, str] = {}  # by explanation
    tried: set[tuple[str, object]] = set()
    for job in pending:
        explanation = (experiment.study.models | experiment.study.explanations).get(job.variant)
        kind = job.variant, (job.what, *sorted(job.recipe))
        if job.kind != MEASUREMENT or kind in tried or job.variant in raised or not explanation:
            continue
        is_ours = is_built_in(explanation.variant.build) and job.what != OWN_MEASUREMENT
        if is_ours and (not explanation.explainer or explanation.explainer.built_in):
            continue
        if any(need.trains and not scheduler.stored(need) for need in with_needs([job])):
            tried.add(kind)
            # An explainer may well divide by zero in a network that has learned nothing.
            harmless = (ArithmeticError,) if explanation.explainer else ()
            if error := _error(job, job.try_out, harmless):
                raised[job.variant] = error
    return _lost_jobs(pending, experiment, raised)


def _lost_jobs(pending: list[Job], experiment: Experiment, raised: dict[str, str]) -> dict[str, str]:
    """Give an explanation's error to all its measurements, and to any training that is left with nothing to serve."""
    lost = {job.key: raised[job.variant] for job in pending if job.kind == MEASUREMENT and job.variant in raised}
    asked = {job.variant for job in pending if job.kind == MEASUREMENT and job.what != "errors"}
    explanations = experiment.study.models | experiment.study.explanations
    for job in pending:
        if not job.trains:
            continue
        names = [name for name, explanation in explanations.items() if explanation.variant.name == job.variant]
        failed = [name for name in names if name in raised]
        if failed and asked.intersection(names) <= raised.keys():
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
