"""Weights from a checkpoint as people save them. No pickle in it is ever run."""

import re
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from faithfulness_tests.problems import BadInput, listing
from faithfulness_tests.store.store import file_digest

WRAPPERS = ("state_dict", "model_state_dict", "model")  # keys under which training scripts save the weights
COMPILED = re.compile(r"(?<![^.])_orig_mod\.")  # torch.compile's, at any depth


class _Ignored:
    """Stands in for the bookkeeping beside the weights, so that none of its own code runs."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def read_checkpoint(path: Path, build: Callable[[], nn.Module], sha256: str) -> dict[str, Any]:
    saved = _loaded(path)
    if file_digest(path) != sha256:
        raise RuntimeError(f"The checkpoint {path} changed during the run. Run again.")
    if not isinstance(saved, dict):
        raise BadInput(f"The checkpoint {path} holds a {type(saved).__name__}. Save it from model.state_dict().")
    model = build()
    expected = model.state_dict(keep_vars=True)
    state = _renamed(_unwrapped(saved), expected, path)
    missing = [key for key in expected if key not in state]
    unexpected = [key for key in state if key not in expected]
    misshapen = _misshapen(state, expected)
    if missing and not misshapen:  # a module may fill in what older files lack
        missing = model.load_state_dict(state, strict=False).missing_keys
    differences = {"missing": missing, "unexpected": unexpected, "of another shape": misshapen}
    if any(differences.values()):
        mismatches = "; ".join(f"{kind}: {listing(keys)}" for kind, keys in differences.items() if keys)
        raise BadInput(f"The checkpoint {path} doesn't match the model. Keys {mismatches}.")
    return {"state": state, "losses": []}


def _unwrapped(saved: dict[Any, Any]) -> dict[Any, Any]:
    for key in WRAPPERS:
        if isinstance(saved.get(key), dict):
            return saved[key]
    return saved


def _misshapen(state: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """Lists the keys that are saved with another shape than the model's. A lazy weight has no shape yet."""
    shaped = [key for key, value in expected.items() if torch.is_tensor(value) and not nn.parameter.is_lazy(value)]
    return [key for key in shaped if key in state and getattr(state[key], "shape", None) != expected[key].shape]


def _loaded(path: Path) -> Any:
    from safetensors.torch import load_file

    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # its header's length, and then JSON
        file.seek(0)
        try:
            if is_safetensors:
                return load_file(path)
            with torch.serialization.safe_globals(_bookkeeping()):
                return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # each format has errors of its own
            refused = re.search(r"GLOBAL ([\w.]+)", str(error))
            why = f": it holds a {refused[1]}, and pickled code is never run" if refused else ""
            raise BadInput(
                f"The checkpoint {path} can't be read as weights{why}. Save it from model.state_dict()."
            ) from error


def _bookkeeping() -> list[Any]:
    """Lists stand-ins for what training scripts save beside the weights, each under the name that it is pickled by."""
    numpy = [f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")]
    paths = [f"{module}.{name}Path" for module in ("pathlib", "pathlib._local") for name in ("Posix", "Windows")]
    others = ["numpy.dtype", "numpy.ndarray", "argparse.Namespace", "types.SimpleNamespace"]
    settings = [
        "lightning.fabric.utilities.data",
        "lightning_fabric.utilities.data",
        "pytorch_lightning.utilities.parsing",
    ]
    ignored = [(_Ignored, name) for name in (*numpy, *paths, *others)]
    return ignored + [(OrderedDict, f"{module}.AttributeDict") for module in settings]


def _renamed(saved: dict[Any, Any], expected: dict[str, Any], path: Path) -> dict[str, Any]:
    """Gives the weights the model's own names, without torch.compile's, DataParallel's or Lightning's prefix."""
    if saved.keys() == expected.keys():
        return saved
    plain = {COMPILED.sub("", str(key)): value for key, value in saved.items()}
    model_keys = {COMPILED.sub("", key): key for key in expected}
    tied: dict[int, list[str]] = {}  # safetensors keeps only one name of a shared weight
    for name, key in model_keys.items():
        tied.setdefault(id(expected[key]), []).append(name)
    prefix = _prefix(plain, list(tied.values()), path)
    state = {key.removeprefix(prefix): value for key, value in plain.items() if key.startswith(prefix)}
    for names in tied.values():
        if present := [name for name in names if name in state]:
            state |= {name: state[present[0]] for name in names if name not in state}
    return {model_keys.get(name, name): value for name, value in state.items()}


def _prefix(saved: dict[str, Any], weights: list[list[str]], path: Path) -> str:
    """Finds the prefix under which every weight is saved, by one of its names."""

    def holds_every_weight(prefix: str) -> bool:
        return all(any(prefix + name in saved for name in names) for names in weights)

    names_of_first = weights[0] if weights else []
    candidates: set[str] = set()
    for name in names_of_first:
        candidates.update(key.removesuffix(name) for key in saved if f".{key}".endswith(f".{name}"))
    fitting = sorted(filter(holds_every_weight, candidates))
    if len(fitting) > 1 and fitting[0]:
        raise BadInput(f"The checkpoint {path} holds the model under {listing(fitting)}. Save the one to judge alone.")
    return fitting[0] if fitting else ""
