"""Making one model's weights: by training, or from a user's checkpoint."""

import hashlib
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from faithfulness_tests.lab.splits import Split
from tcc_models.problems import BadInput, listing
from tcc_models.training import Checkpoint, Loss, Training, seed_everything, train

Build = Callable[[], nn.Module]
WRAPPERS = ("state_dict", "model_state_dict", "model")  # keys under which training scripts save the weights


def fit(
    build: Build, objective: Callable[[nn.Module], Loss], split: Split, settings: Training, checkpoint: Checkpoint
) -> dict[str, Any]:
    seed = int(seed_everything(*split.entropy).integers(2**32))
    model = build().to(split.device)
    losses = train(model, objective(model), split.train_lengths, settings, seed, checkpoint)
    return {"state": model.state_dict(), "losses": losses}


def restore(build: Build, split: Split, stored: dict[str, Any] | None) -> nn.Module:
    """Seeded as in `fit`, so that random attributes which a state dict leaves out come back the same."""
    with torch.random.fork_rng(devices=[]):
        seed_everything(*split.entropy)
        model = build()
    if stored:
        model.load_state_dict(stored["state"])
    return model.to(split.device).eval()


def read_checkpoint(path: Path, build: Build, sha256: str) -> dict[str, Any]:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise RuntimeError(f"The checkpoint {path} changed during the run. Run again.")
    try:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError, ValueError) as error:
        raise BadInput(f"The checkpoint {path} can't be read as weights. Save it from model.state_dict().") from error
    if not isinstance(state, dict):
        raise BadInput(f"The checkpoint {path} holds a {type(state).__name__}. Save it from model.state_dict().")
    state = next((state[key] for key in WRAPPERS if isinstance(state.get(key), dict)), state)
    expected = build().state_dict()
    if not any(key.startswith("module.") for key in expected):
        nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")  # left by DataParallel
    shaped = [key for key, value in expected.items() if torch.is_tensor(value) and not nn.parameter.is_lazy(value)]
    differences = {
        "missing": [key for key in expected if key not in state],
        "unexpected": [key for key in state if key not in expected],
        "of another shape": [key for key in shaped if key in state and state[key].shape != expected[key].shape],
    }
    if any(differences.values()):
        found = "; ".join(f"{kind}: {listing(keys)}" for kind, keys in differences.items() if keys)
        raise BadInput(f"The checkpoint {path} doesn't match the model. Keys {found}.")
    return {"state": state, "losses": []}
