"""`faithfulness`: the suite's pytest run, with the options less their prefix."""

import argparse
import os
import shutil
import sys
from collections.abc import Generator, Sequence
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import psutil
import pytest

from faithfulness_tests.discovery import PACKAGE
from faithfulness_tests.harness.options import COMMANDS, Options
from faithfulness_tests.harness.provenance import COMMAND
from faithfulness_tests.manual import SUITE, address
from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.problems import BadInput

COMMON = ("explainer", "should_use", "must_not_use", "endpoint", "samples", "study", "report", "quiet")
EXAMPLES = """examples:
  faithfulness timm/resnet18.a1_in1k labels.csv                     are its maps faithful?
  faithfulness timm/resnet18.a1_in1k labels.csv --explainer=all     which explainer should I use?
  faithfulness timm/resnet18.a1_in1k labels.csv --should-use=masks  does it cheat?
  faithfulness HuggingFaceTB/SmolLM2-135M-Instruct log.jsonl        are its citations real?
  faithfulness --study=study:study                                  judge my own model

The exit status is 0 if nothing blocks. All options: {reference}"""
MOST_WORKERS = 8
WORKERS_MEMORY = 2 * 2**30  # bytes, without the model
COPIES_OF_THE_WEIGHTS = 5  # a file's may be in half precision, and scrambling needs a spare set


def main(arguments: Sequence[str] | None = None) -> int:
    typed = list(sys.argv[1:] if arguments is None else arguments)
    parser = _parser()
    given = parser.parse_intermixed_args(typed)
    for name, value in (("model", given.MODEL), ("data", given.DATA)):
        if value is not None and getattr(given, name):
            parser.error(f"the {name} is given twice")
        setattr(given, name, getattr(given, name) if value is None else value)

    words = ["--no-header", "-rN", "-W", "ignore::pytest.PytestAssertRewriteWarning"]
    words += ["-qq", "--tb=no", "-o", "console_output_style=classic"] if given.quiet else ["-q"]
    if not given.list_store and not given.prune:
        words += ["--pyargs", PACKAGE.name]
    for option in fields(Options):
        flag = f"--faithfulness-{option.name.replace('_', '-')}"
        value = getattr(given, option.name)
        if value is True:
            words.append(flag)
        elif value is not None:
            words += [f"{flag}={entry}" for entry in (value if isinstance(value, list) else [value])]
    workers = workers_for(given) if given.workers is None else given.workers
    if workers > 1:
        words.append(f"-n{workers}")
    return int(pytest.main(words, plugins=[_Typed(["faithfulness", *typed], bool(given.quiet))]))


def workers_for(given: argparse.Namespace) -> int:
    """Take a worker for each GPU, or else for each core, as far as the memory holds them."""
    if given.endpoint or given.dry_run or any(getattr(given, name) for name in COMMANDS):
        return 1
    if given.device not in (None, "cpu", "cuda"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    each_needs = WORKERS_MEMORY + COPIES_OF_THE_WEIGHTS * _weights_size(given.model)
    fitting = psutil.virtual_memory().available // each_needs
    gpus = _gpus() if given.device != "cpu" else 0
    return max(1, min(gpus or cores, fitting, MOST_WORKERS))


def _weights_size(model: str | None) -> int:
    try:
        return sum(file.stat().st_size for file in model_folder(model).glob("*.safetensors")) if model else 0
    except (BadInput, ImportError):  # the run says what is wrong
        return sys.maxsize


def _gpus() -> int:
    if not shutil.which("nvidia-smi"):  # which saves importing torch here
        return 0
    import torch

    return torch.cuda.device_count()


class _Typed:
    """This plugin tells the run what was typed, so that its advice repeats that."""

    def __init__(self, words: list[str], is_quiet: bool) -> None:
        self.words = words
        self.is_quiet = is_quiet

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[COMMAND] = self.words

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """A quiet run shows no letter for each test."""
        category, letter, word = yield
        return category, "" if self.is_quiet else letter, word


def _parser() -> argparse.ArgumentParser:
    """Each option also has its pytest name, since advice may give that one to paste."""
    parser = argparse.ArgumentParser(
        "faithfulness",
        usage="%(prog)s [MODEL DATA] [options]",
        description="Tell whether a model's saliency is faithful. With no arguments, it runs the built-in study.",
        epilog=EXAMPLES.format(reference=address("docs/reference.md").replace("%", "%%")),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("MODEL", nargs="?", help="a model of timm or transformers: its name on the Hub, or a folder")
    parser.add_argument("DATA", nargs="?", help="a table of images, texts or questions, or a folder of images")
    for option in fields(Options):
        name = option.name.replace("_", "-")
        settings = {"action": "append" if option.default == () else "store", "metavar": option.metadata["metavar"]}
        if option.default is False:
            settings = {"action": "store_true", "default": None}
        shown = option.metadata["help"] if option.name in COMMON else argparse.SUPPRESS
        parser.add_argument(f"--{name}", help=shown, **settings)
        parser.add_argument(f"--faithfulness-{name}", dest=option.name, help=argparse.SUPPRESS, **settings)
    parser.add_argument("-n", "--workers", type=int, metavar="N", help="processes (default: as many as fit)")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version(SUITE)}")
    return parser
