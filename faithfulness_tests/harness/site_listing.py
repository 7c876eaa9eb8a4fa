"""--faithfulness-sites: what each variant could name as a site."""

from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.harness.loading import open_experiments
from faithfulness_tests.harness.options import Options
from faithfulness_tests.models.preflight import candidate_sites
from faithfulness_tests.papers.study import Study
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.report.escaping import aligned, one_line
from faithfulness_tests.store.store import Store


def site_lines(options: Options, given: tuple[Study, str] | None) -> list[str]:
    store = Store(options.store)
    store.create()
    try:
        experiment, lines = open_experiments(options, store, given=given)[0], []
        for name in options.variant or experiment.study.judged:
            require_known("variant", name, experiment.study.judged)
            lines += [one_line(f"{name}:"), *(f"  {line}" for line in _of_variant(Trial(experiment, name, 0, 0))), ""]
    finally:
        store.locks.release()
    return [*lines, "Paste one as the Variant's `sites`, or join several under names of their own."]


def _of_variant(trial: Trial) -> list[str]:
    network = Network(trial)
    try:
        found = candidate_sites(network.view(network.untrained(), trial.split, with_sites=False))
    except Exception as error:
        raise BadInput(
            f"Variant {trial.name!r} can't be run on the data: {error!r}. For a model with its own calling "
            "convention, give `forward`. For one that takes a sample at a time, give `max_batch=1`."
        ) from error
    rows = [[each.as_argument, each.shape] for each in found]
    return aligned(rows) or ["No softmax, sigmoid, attention or map of weights runs. Its `explainers` can be judged."]
