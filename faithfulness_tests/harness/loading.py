"""From the options to a study, and an experiment to run it in."""

import importlib
import os
import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from faithfulness_tests.experiments.experiment import Experiment, Experiments
from faithfulness_tests.harness import process
from faithfulness_tests.harness.garbage import lasting
from faithfulness_tests.harness.options import PACKAGE, Options
from faithfulness_tests.papers.digits.settings import Digits
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.store.store import Store
from faithfulness_tests.study import PAPER, QUICK, Study

BUILT_IN = {"quick": QUICK, "paper": PAPER}
BUILT_IN_ACCEPTED = PACKAGE / "accepted.toml"


def open_experiments(
    options: Options, store: Store, worker: int = 0, given: tuple[Study, str] | None = None, **hooks: Any
) -> Experiments:
    """`hooks` are each experiment's `progress` and `once`."""
    if options.label and not options.model:
        raise BadInput("--faithfulness-label is for --faithfulness-model. In a study, write target=Label(...).")
    if options.endpoint and not options.model:
        raise BadInput("--faithfulness-endpoint is for --faithfulness-model. In a study, write Endpoint(url, model).")
    if given:  # by a script, whose other lines must not be part of a key
        given_study, script = given
        study = _named(given_study, "study")
        files = [script]
    elif options.model:
        from faithfulness_tests.harness.published import published_study

        if options.study != Options.study:
            raise BadInput(f"Both a model and the study {options.study} are named. Leave one out.")
        process.set_up(Study.threads)
        with lasting():
            study = published_study(options.model, options.explainer, options.data, options.label, options.endpoint)
        files = []
    elif options.study == "text":
        from faithfulness_tests.papers.text import text_study

        study = text_study(options.data)
        files = []
    else:
        study, files = _find_study(options.study)
    study = _with_options(study, options)
    process.set_up(study.threads)
    device = choose_device(options.device, worker)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # for a model that says .cuda()
    return Experiments(Experiment(part, store, device, files, **hooks) for part in study.parts)


def choose_device(name: str | None, worker: int) -> torch.device:
    """Workers take the GPUs in turn, unless one is named. Apple's is used only if it is named."""
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    name = name or ("cuda" if gpus else "cpu")
    valid = ["cpu"]
    if gpus:
        valid += ["cuda", *(f"cuda:{gpu}" for gpu in range(gpus))]
    if torch.backends.mps.is_available():
        valid.append("mps")
    require_known("or unavailable device", name, valid)
    return torch.device(f"cuda:{worker % gpus}" if name == "cuda" else name)


def require_writable(folder: Path, what: str) -> None:
    """Check the folder without creating it, so that a run that stops here leaves nothing behind."""
    try:
        nearest_existing = next(path for path in (folder, *folder.parents) if path.exists())
        with tempfile.TemporaryFile(dir=nearest_existing):
            pass
    except OSError as error:
        raise BadInput(
            f"The {what} {folder} can't be written to: {error.strerror}. Make it writable, or name another."
        ) from error


def _find_study(reference: str) -> tuple[Study, list[str]]:
    """Return the study, and the file that holds its settings."""
    if reference in BUILT_IN:
        return BUILT_IN[reference], []
    path, colon, name = reference.rpartition(":")
    if not colon or not path:
        require_known("study", reference, [*BUILT_IN, "text", "MODULE:NAME"])
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(path.removesuffix(".py").replace("/", ".").replace("\\", "."))
    except BadInput as error:
        raise BadInput(f"In the study {reference}: {error}") from error
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == path:
            require_known("study module", path, sorted(file.stem for file in Path.cwd().glob("*.py")))
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise BadInput(
            f"The study {reference} can't be imported: {error!r} at {frame.filename}:{frame.lineno}."
        ) from error
    study_names = [key for key, value in vars(module).items() if isinstance(value, Study)]
    require_known(f"study in {path}", name, study_names)
    return _named(getattr(module, name), reference), [module.__file__ or ""]


def _named(study: Study, default: str) -> Study:
    if any(study is known for known in BUILT_IN.values()) and default == "study":
        return study
    inherited = study.name in BUILT_IN  # from replace(QUICK, ...): the result is no longer the built-in study
    return replace(study, name=default if inherited else study.name or default)


def _with_options(study: Study, options: Options) -> Study:
    changes: dict[str, Any] = {name: getattr(options, name) for name in ("data", "accepted", "encoder_weights")}
    for name in ("seed", "samples", "longest_answer"):
        number = getattr(options, name)
        if number is not None:
            changes[name] = int(number) if number.isdecimal() else number
    changes |= {name: list(getattr(options, name)) or None for name in ("should_use", "must_not_use")}
    changes["allowed_share"] = options.allowed_share and float(options.allowed_share)
    if study is QUICK and not options.data and not options.accepted:
        changes["accepted"] = BUILT_IN_ACCEPTED
    if "lda_digits" in (options.criterion or study.criteria or ()) and not study.digits:
        changes["digits"] = Digits()
    return replace(study, **{name: value for name, value in changes.items() if value is not None})
