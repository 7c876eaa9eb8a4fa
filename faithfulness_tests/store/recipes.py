"""A recipe names everything that a job's result depends on. Its digest is the key, and two differ in words."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.fingerprint import Fingerprint, Fingerprinter
from faithfulness_tests.store.packages import frameworks, owner_of
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.seeds import seed_everything
from faithfulness_tests.store.states import tensor_digest
from faithfulness_tests.store.store import file_digest

Recipe = dict[str, Any]  # flat, and JSON
UNKEYED = "run"  # the part that keeps a recipe from ever matching in another run
SPOT_CHECK = "spot check"
PHRASES = {
    SPOT_CHECK: "its outputs changed, though its code didn't",
    "model": "the model's code, arguments or initial weights changed",
    "samples": "the folds changed",
    "data": "the data changed",
    "key": "its `key` changed",
    "needs": "the model that it learns from changed",
    UNKEYED: "it can't be keyed",
}


@dataclass(frozen=True)
class Described:
    """Holds the user's part of a recipe, and names the state that could not be read for it."""

    recipe: Recipe
    unreadable: list[str]
    unseen_by_v1: bool = False


def key_of(recipe: Recipe) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()


def samples_digest(train: Any, test: Any) -> str:
    return key_of({"train": np.asarray(train).tolist(), "test": np.asarray(test).tolist()})


def is_suites(function: Any) -> bool:
    return owner_of(getattr(function, "__module__", None) or "").kind == "suite"


def describe_model(build: Callable[[], Any], fingerprint: Fingerprinter) -> Described:
    """A fresh model shows what its source doesn't: classes chosen by name, and values read from files."""
    seed_everything(0)
    try:
        model: object = build()
    except BadInput:
        raise
    except (Exception, SystemExit) as error:  # training will report it, as that variant's error
        model = type(error).__name__
    if isinstance(build, partial) and is_built_in(build) and isinstance(model, nn.Module):
        return _built_in(build, model)
    return _described("model", fingerprint(build, model, _state_beyond_tensors(model)))


def describe_pretrained(build: Any, model: nn.Module, fingerprint: Fingerprinter) -> Described:
    """How it was built doesn't matter, but for a loader of the suite's, which knows the hashes of its files."""
    if is_suites(build) and hasattr(build, "recipe"):
        return Described(build.recipe, [])
    return _described("model", fingerprint(model, _state_beyond_tensors(model)))


def is_built_in(build: Any) -> bool:
    return isinstance(build, partial) and is_suites(build.func)


def describe_function(function: Callable[..., Any], fingerprint: Fingerprinter) -> Described:
    return _described("code", fingerprint(function))


def describe_key(key: Any, fingerprint: Fingerprinter) -> Recipe:
    """Describes what a user adds to a key. A path stands for the bytes of its file, or of all files in its folder."""
    added = fingerprint(_with_contents(key))
    if added.unreadable:
        raise BadInput(f"`key` holds {added.unreadable[0]}. Give text, numbers and paths, alone or in a list or dict.")
    return {"key": key_of({"values": added.values} | added.sources)}


def differences(before: Recipe, now: Recipe) -> list[str]:
    """Says in words how two recipes differ. A difference that only follows from another is left out."""
    changed = [name for name in dict.fromkeys([*now, *before]) if before.get(name) != now.get(name)]
    kinds = {name.partition(" ")[0] for name in changed}
    follows = {
        "model": {"file", "installed", "package", "revision"},
        "samples": {"data", "seed"},
        "installed": {"package"},
    }
    causes = [name for name in changed if not kinds & follows.get(name.partition(" ")[0], set())]
    return [_phrase(name, before.get(name), now.get(name)) for name in causes]


def _phrase(name: str, before: Any, now: Any) -> str:
    kind, _, what = name.partition(" ")
    if name in PHRASES:
        return PHRASES[name]
    if kind == "revision" and None not in (before, now):
        return f"this release of the suite changed its {what.replace('_', ' ')} (revision {before} → {now})"
    if what and None in (before, now):
        return f"it now uses {what}" if before is None else f"it no longer uses {what}"
    subject = what or f"`{name}`"
    if len(f"{before}{now}") < 40:
        return f"{subject} changed from {before} to {now}"
    return f"{subject} changed"


def _built_in(build: "partial[Any]", model: nn.Module) -> Described:
    """Its revision stands for its code, so no refactoring of the suite's networks costs a training."""
    if build.func.__module__.endswith(".text"):
        scale = "text"
    elif "paper" in (*build.args, *build.keywords.values()):
        scale = "paper"
    else:
        scale = "quick"
    weights = [tensor_digest(tensor) for tensor in model.state_dict().values()]
    arguments = repr((build.args, sorted(build.keywords.items())))
    digest = key_of({"arguments": arguments, "weights": weights})
    libraries = frameworks("torchvision") if scale == "paper" else {}
    return Described({"model": digest} | revisions(f"{scale} networks") | libraries, [])


def _described(name: str, fingerprint: Fingerprint) -> Described:
    recipe = {name: fingerprint.values} | fingerprint.sources
    return Described(recipe, fingerprint.unreadable, fingerprint.unseen_by_v1)


def _state_beyond_tensors(model: object) -> dict[str, Any]:
    """The walk meets each parameter and buffer itself, and hashing them twice would double its time."""
    if not isinstance(model, nn.Module):
        return {}
    met = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    state = model.state_dict(keep_vars=True)
    return {name: value for name, value in state.items() if not (isinstance(value, Tensor) and id(value) in met)}


def _with_contents(key: Any) -> Any:
    if isinstance(key, Mapping):
        return {name: _with_contents(value) for name, value in key.items()}
    if isinstance(key, list | tuple):
        return [_with_contents(value) for value in key]
    if not isinstance(key, Path):
        return key
    if not key.exists():
        raise BadInput(f"`key` names {key}, which does not exist.")
    if key.is_file():
        files = [key]
    else:
        files = [file for file in key.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    return sorted((file.relative_to(key).as_posix(), file_digest(file)) for file in files)
