"""Models that come trained. Each is built once in a process, and all its jobs share it."""

import copy

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from faithfulness_tests.explainers.black_box import boxed
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.models.variant import Variant, is_model
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import is_suites, key_of
from faithfulness_tests.store.seeds import default_modes, seed_everything
from faithfulness_tests.store.states import tensor_digest
from faithfulness_tests.store.users_code import Once


class PretrainedModels:
    def __init__(self, once: Once) -> None:
        self.once = once
        self._built: dict[int, nn.Module] = {}

    def of(self, variant: Variant) -> nn.Module:
        if id(variant.build) not in self._built:
            self._built[id(variant.build)] = self._build(variant)
        return self._built[id(variant.build)]

    def _build(self, variant: Variant) -> nn.Module:
        with torch.random.fork_rng(devices=[]), default_modes():
            seed_everything(0)
            model = variant.build if is_model(variant.build) else variant.build()
        if not isinstance(model, nn.Module):
            raise BadInput(
                f"Variant {variant.name!r}: `build` returns a {type(model).__name__}, not an nn.Module. Give the "
                f"Variant {boxed(model)} instead."
            )
        if isinstance(model, Opaque) and model is not variant.build:
            raise BadInput(f"Variant {variant.name!r}: give the {type(model).__name__} itself, not what makes it.")
        weights = "as its files have them" if is_suites(variant.build) else weights_digest(model)
        if self.once(f"weights of {variant.name}", lambda: weights) != weights:
            raise BadInput(
                f"Variant {variant.name!r} has other weights in each worker, so they would judge different models. "
                "Load its weights from a file, or seed what makes them."
            )
        with default_modes():
            if is_for_inference(model):
                model = copy.deepcopy(model)
            return model.eval()


def is_for_inference(model: nn.Module) -> bool:
    """Tell whether it was made in torch.inference_mode(). A gradient can pass only through a copy of such weights."""
    return any(not is_lazy(tensor) and tensor.is_inference() for tensor in (*model.parameters(), *model.buffers()))


def weights_digest(model: nn.Module) -> str:
    named_tensors = (*model.named_parameters(), *model.named_buffers())
    return key_of({name: tensor_digest(tensor) for name, tensor in named_tensors})
