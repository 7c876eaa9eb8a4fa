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
    limits = Limits.parse(options.prune)
    store = Store(options.store)
    if options.prune and store.root.is_dir():
        if options.dry_run:
            raise BadInput("--faithfulness-prune has no dry run. See what is there with --faithfulness-list-store.")
        store.create()
        removed, spared = prune(store, limits)
        kept = f" Kept {_tally(spared)} for a running study." if spared else ""
        yield f"Removed {_tally(removed)}.{kept}"
    present = entries(store)
    if options.list_store and present:
        yield from _table(present)
    yield one_line(f"The store {options.store} holds {_tally(present)}.")
    v1_files = [file for file in (options.store / "v1").glob("*") if file.is_file()]
    if v1_files:
        size = size_text(sum(file.stat().st_size for file in v1_files))
        yield f"Its folder v1 holds {size} more, from release 0.1. Pruning leaves that: migrate it, and then delete it."


def _table(present: list[Entry]) -> list[str]:
    """List the store with a row for each model and data set. A variant's measurements share one, as do all figures."""
    rows: dict[tuple[str, ...], list[Entry]] = {}
    for entry in present:
        rows.setdefault(_row_names(entry), []).append(entry)
    table = [["variant or data", "what", "fold", "key", "size", "last used"]]
    for names, row_entries in sorted(rows.items(), key=lambda item: item[0][:3]):
        size = size_text(sum(entry.size for entry in row_entries))
        last_used = time.localtime(max(entry.used for entry in row_entries))
        table.append([*map(one_line, names), size, time.strftime("%Y-%m-%d %H:%M", last_used)])
    return aligned(table)


def _row_names(entry: Entry) -> tuple[str, str, str, str]:
    """Return the first four cells of the row in which an entry is listed."""
    record = entry.record
    suffixes = {file.suffix for file in entry.files}
    variant = str(record.get("variant", ""))
    if suffixes & {".measurement", ".rendered"}:
        return variant, "measurements" if variant else "figures", "", ""
    what = str(record.get("what", "damaged or unfinished"))
    if ".epoch" in suffixes:
        what += " (unfinished)"
    fold = str(record.get("fold", ""))
    if record.get("repeat"):
        fold += f", repeat {record['repeat']}"
    return variant, what, fold, entry.key[:8]


def _tally(counted: list[Entry]) -> str:
    noun = "entry" if len(counted) == 1 else "entries"
    size = size_text(sum(entry.size for entry in counted))
    return f"{len(counted):,} {noun} ({size})"


def site_lines(options: Options, given: tuple[Study, str] | None) -> list[str]:
    store = Store(options.store)
    store.create()
    lines: list[str] = []
    try:
        experiment = open_experiments(options, store, given=given)[0]
        for name in options.variant or experiment.study.judged:
            require_known("variant", name, experiment.study.judged)
            lines.append(one_line(f"{name}:"))
            lines += [f"  {line}" for line in _of_variant(Trial(experiment, name, 0, 0))]
            lines.append("")
    finally:
        store.locks.release()
    return [*lines, "Paste one as the Variant's `sites`, or join several under names of their own."]


def _of_variant(trial: Trial) -> list[str]:
    network = Network(trial)
    try:
        candidates = candidate_sites(network.view(network.untrained(), trial.split, with_sites=False))
    except Exception as error:
        raise BadInput(
            f"Variant {trial.name!r} can't be run on the data: {error!r}. For a model with its own calling "
            "convention, give `forward`. For one that takes a sample at a time, give `max_batch=1`."
        ) from error
    rows = [[site.as_argument, site.shape] for site in candidates]
    return aligned(rows) or ["No softmax, sigmoid, attention or map of weights runs. Its `explainers` can be judged."]
