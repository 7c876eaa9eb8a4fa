"""The options that run no tests: listing sites, and listing or pruning the store."""

import time
from collections.abc import Iterator

from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.harness.loading import open_experiments
from faithfulness_tests.harness.options import Options
from faithfulness_tests.models.preflight import candidate_sites
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.report.escaping import aligned, one_line
from faithfulness_tests.store.store import Store
from faithfulness_tests.store.upkeep import Entry, Limits, entries, prune, size_text
from faithfulness_tests.study import Study


def store_lines(options: Options) -> Iterator[str]:
    limits, store = Limits.parse(options.prune), Store(options.store)
    if options.prune and store.root.is_dir():
        if options.dry_run:
            raise BadInput("--faithfulness-prune has no dry run. See what is there with --faithfulness-list-store.")
        store.create()
        removed, spared = prune(store, limits)
        yield f"Removed {_tally(removed)}." + (f" Kept {_tally(spared)} for a running study." if spared else "")
    present = entries(store)
    if options.list_store and present:
        yield from _table(present)
    yield one_line(f"The store {options.store} holds {_tally(present)}.")
    if old := [file for file in (options.store / "v1").glob("*") if file.is_file()]:
        size = size_text(sum(file.stat().st_size for file in old))
        yield f"Its folder v1 holds {size} more, from release 0.1. Pruning leaves that: migrate it, and then delete it."


def _table(present: list[Entry]) -> list[str]:
    """A row for each model and data set. A variant's measurements, and all figures, take one each."""
    rows: dict[tuple[str, ...], list[Entry]] = {}
    for entry in present:
        record, kinds = entry.record, {file.suffix for file in entry.files}
        variant, what = str(record.get("variant", "")), str(record.get("what", "damaged or unfinished"))
        if kinds & {".measurement", ".rendered"}:
            row = (variant, "measurements" if variant else "figures", "", "")
        else:
            fold = f"{record.get('fold', '')}" + (f", repeat {record['repeat']}" if record.get("repeat") else "")
            row = (variant, f"{what} (unfinished)" if ".epoch" in kinds else what, fold, entry.key[:8])
        rows.setdefault(row, []).append(entry)
    table = [["variant or data", "what", "fold", "key", "size", "last used"]]
    for names, own in sorted(rows.items(), key=lambda item: item[0][:3]):
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(max(entry.used for entry in own)))
        table.append([*map(one_line, names), size_text(sum(entry.size for entry in own)), used])
    return aligned(table)


def _tally(some: list[Entry]) -> str:
    return f"{len(some):,} {'entry' if len(some) == 1 else 'entries'} ({size_text(sum(entry.size for entry in some))})"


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
