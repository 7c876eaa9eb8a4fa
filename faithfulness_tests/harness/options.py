"""The command-line options, nearly all of which are also ini settings."""

import pickle
import re
from argparse import Namespace
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.discovery import PACKAGE
from faithfulness_tests.problems import BadInput

CRITERIA = sorted(file.stem.removeprefix("test_") for file in PACKAGE.glob("test_*.py"))
PATHS = ("FILE", "DIR", "PATH")
COMMANDS = ("list_store", "prune", "sites")  # these run no tests, so an ini file that set one would turn any gate green
GIVEN_STUDY = pytest.StashKey[Any]()  # by `run`, in place of the option, with the file of the script that calls it
PICKLED_STUDY = "faithfulness_given_study"  # in a worker's input: the file that `run` has written that to


def _option(metavar: str, description: str, default: Any = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": description})


@dataclass(frozen=True)
class Options:
    study: str = _option("STUDY", "quick, paper, text, or MODULE:NAME found from the working folder", "quick")
    model: str | None = _option("NAME", "judge this timm or transformers model, from the Hub or a folder")
    endpoint: str | None = _option("URL", "where that language model is served, such as http://localhost:8000/v1")
    label: str | None = _option("NAME", "for that model, if it gives several labels: the one to explain")
    explainer: tuple[str, ...] = _option("NAME", "only this explainer, or 'all'; repeatable", ())
    data: Path | None = _option("PATH", "the data, in any format that is read (default: the study's)")
    should_use: tuple[str, ...] = _option(
        "MARKS", "the evidence: a folder of masks, a column or a word; repeatable", ()
    )
    must_not_use: tuple[str, ...] = _option("MARKS", "what may play no part, given likewise; repeatable", ())
    allowed_share: str | None = _option("X", "how much a model may rely on anything else (default: 0.1, and 0.02)")
    variant: tuple[str, ...] = _option("NAME", "only this variant; repeatable", ())
    criterion: tuple[str, ...] = _option("NAME", "this criterion, or 'all', instead of the study's; repeatable", ())
    samples: str | None = _option("N", "at most so many held-out samples per trained model")
    longest_answer: str | None = _option("N", "the most tokens that a language model may write (default: 256)")
    seed: str | None = _option("N", "the seed of the folds, the training and the rendered scenes")
    store: Path = _option("DIR", "trained models and measurements", Path(".faithfulness"))
    report: Path = _option("DIR", "gets index.html, findings.json and summary.md", Path("reports/latest"))
    no_page: bool = _option("", "write only findings.json and summary.md, without the page and its pictures", False)
    quiet: bool = _option("", "show no progress, and only the conclusion", False)
    compare: Path | None = _option("FILE", "an earlier findings.json, for the report to compare with")
    max_drop: str | None = _option(
        "X", "with those: block if a deletion or citation score has clearly fallen by more than X"
    )
    accepted: Path | None = _option("FILE", "known verdicts that don't block (default: the study's)")
    write_accepted: Path | None = _option("FILE", "write this run's non-passes as an accepted file")
    device: str | None = _option("NAME", "a torch device (default: a GPU if there is one)")
    encoder_weights: str | None = _option("SOURCE", "for the paper scale: imagenet, random, or a SqueezeNet 1.1 file")
    cluster: str | None = _option("KIND", "train through submitit: slurm, or local")
    cluster_option: tuple[str, ...] = _option("KEY=VALUE", "a submitit parameter; repeatable", ())
    migrate_from: Path | None = _option("PATH", "adopt a v1 store's trainings; PATH is a checkout of ae7e843")
    list_store: bool = _option("", "list the store, with sizes and last use, and stop", False)
    prune: tuple[str, ...] = _option(
        "LIMIT", "prune the store to an age (30d) or a size (2GB), and stop; repeatable", ()
    )
    sites: bool = _option("", "list each variant's candidate sites, with their shapes, and stop", False)
    dry_run: bool = _option("", "list what would be trained, with a time estimate, and stop", False)


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("faithfulness", "saliency faithfulness")
    for option in fields(Options):
        name = f"faithfulness_{option.name}"
        description = option.metadata["help"]
        flag = "--" + name.replace("_", "-")
        kind: Any = "bool"
        if option.default is False:
            group.addoption(flag, action="store_true", default=None, help=description)
        else:
            repeatable = option.default == ()
            action = "append" if repeatable else "store"
            group.addoption(flag, action=action, metavar=option.metadata["metavar"], help=description)
            kind = "linelist" if repeatable else "string"
        if option.name not in COMMANDS:
            parser.addini(name, description, type=kind)


def given_study(config: pytest.Config) -> tuple[Any, str] | None:
    if file := getattr(config, "workerinput", {}).get(PICKLED_STUDY):
        try:
            return pickle.loads(Path(file).read_bytes())
        except Exception as error:
            raise BadInput(f"A worker can't rebuild the study: {error!r}. Leave out `workers`.") from error
    return config.stash.get(GIVEN_STUDY, None)


def read(config: pytest.Config) -> Options:
    for option in fields(Options):
        if config.getoption(f"faithfulness_{option.name}") == "":
            raise BadInput(
                f"--faithfulness-{option.name.replace('_', '-')} is empty. Give it a value, or leave it out."
            )
    options = Options(**{option.name: value(config, option.name, config.option) for option in fields(Options)})
    for name in ("max_drop", "allowed_share"):
        number = getattr(options, name)
        if number is not None and not re.fullmatch(r"\d*\.?\d+(e-?\d+)?", number):
            raise BadInput(f"--faithfulness-{name.replace('_', '-')} is {number!r}. Give a number such as 0.1.")
    if options.max_drop is not None and not options.compare:
        raise BadInput("--faithfulness-max-drop needs --faithfulness-compare=FILE: the findings.json to fall from.")
    overrides_ini = config.option.faithfulness_model and not config.option.faithfulness_study
    return replace(options, study=Options.study) if overrides_ini else options


def is_reports_own(compared: Path | None, report: Path) -> bool:
    """Tell whether the file to compare with is the one that this run writes, under whatever name."""
    return compared is not None and compared.resolve() == (report / "findings.json").resolve()


def value(config: pytest.Config, name: str, arguments: Namespace) -> Any:
    """A path on the command line is relative to the working folder, and one in an ini file to that file."""
    option = Options.__dataclass_fields__[name]
    key = f"faithfulness_{name}"
    given = getattr(arguments, key, None)
    base = config.invocation_params.dir
    if not given and name not in COMMANDS and config.getini(key):
        given = config.getini(key)
        if config.inipath:
            base = config.inipath.parent
    default: Any = option.default
    given = given or default
    if given is not None and option.metadata["metavar"] in PATHS:
        return base / Path(str(given)).expanduser()
    if option.metadata["metavar"] == "MARKS" and base != config.invocation_params.dir:
        return tuple(str(base / entry) if (base / entry).exists() else entry for entry in given)
    return tuple(given) if isinstance(given, list) else given
