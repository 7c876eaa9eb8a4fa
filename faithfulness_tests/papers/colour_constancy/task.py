"""Colour constancy as a task: linear RGB [N, T, 3, H, W] in, the light's colour [N, 3] out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, describe, how_to_call
from faithfulness_tests.data.pictures import as_pictures
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.data.source import Source
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.papers.colour_constancy.angles import angular_error
from faithfulness_tests.papers.colour_constancy.context import context_shift
from faithfulness_tests.papers.colour_constancy.patch_twin import DEFAULT_GRID, PatchTwin
from faithfulness_tests.papers.colour_constancy.samples import SequenceSamples, open_path, open_sequence_dataset
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.store.recipes import Recipe
from faithfulness_tests.tasks.task import FLOOR_NOISE, Regression, Task
from tcc_models.data.curves import srgb_encoded


class ColourConstancy(Task):
    words = Words(
        "colour constancy", "angular error", "°", 2,
        sample="sequence", output="estimate", target="the light's colour", step="frame", order="time",
        feature="patch or frame",
        about="Each model sees a short sequence of frames and estimates the colour of the light, called the "
        "illuminant, so that a camera can undo its tint. The error is the angle between that and the true colour.",
    )  # fmt: skip
    margins = Margins(0.5, 0.5, math.nan)
    revision = None  # the measurements' own stand for it
    chapters = "faithfulness_tests.papers.colour_constancy.chapters"
    offers = ("warm and cool light",)
    twin_masks = ("spatial", "temporal")

    def __init__(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def open(self, source: Source) -> Samples:
        is_path = isinstance(source.data, str | PathLike | None)
        return open_path(source) if is_path else open_sequence_dataset(source)

    def functions(self, training: bool) -> dict[str, Any]:
        return {}

    def training_recipe(self, recipe: Recipe, samples: Samples) -> Recipe:
        augmented = isinstance(samples, SequenceSamples) and samples.augmented
        return recipe | dict.fromkeys(("augment", "augmented"), augmented)  # stored keys hold both names

    def outputs(self, returned: Any, count: int) -> Tensor:
        if isinstance(returned, Tensor) and count == 1 and returned.shape == (3,):
            return returned[None]
        if not isinstance(returned, Tensor) or returned.shape != (count, 3):
            raise BadInput(
                f"For {count} sequence(s), the model returns {describe(returned)}. It must return one tensor [N, 3], "
                f"here {[count, 3]}. {how_to_call(returned)}"
            )
        return returned

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        return angular_error(as_array(outputs), as_array(targets))

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        return self.distance(outputs, targets).mean()

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """In degrees, with a finite gradient where the colours agree."""
        estimates, lights = outputs.float() + 1e-12, others.float()
        sine = torch.linalg.vector_norm(torch.linalg.cross(estimates, lights), dim=1)
        return torch.rad2deg(torch.atan2(sine, (estimates * lights).sum(1)))

    def distances(self, outputs: Tensor, others: Tensor) -> np.ndarray:
        return self.errors(outputs, others)

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        return torch.from_numpy(as_array(split.samples.targets(split.known)).mean(0))

    def observations(
        self, split: Fold, indices: np.ndarray, inputs: Any, targets: Any, outputs: Tensor
    ) -> dict[str, Any]:
        samples, grey_world = split.samples, inputs.mean((1, 3, 4))
        if isinstance(samples, SequenceSamples):  # worked out in double precision
            grey_world = torch.from_numpy(samples.sequences.grey_world[indices])
        return {"estimates": outputs, "grey-world": self.errors(grey_world, targets)}

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        return (inputs * (1 + FLOOR_NOISE * torch.randn(inputs.shape, generator=generator).to(inputs))).clamp(0, 1)

    def differentiated(self, outputs: Tensor, learned: Tensor) -> Tensor:
        return F.normalize(outputs.float(), dim=1, eps=1e-30)

    def weighs_steps(self, name: str, sums_to_one: bool) -> bool:
        """A gate may have as many channels as there are frames."""
        return name == "temporal" or sums_to_one

    def pictures(self, split: Fold, index: int, inputs: Any) -> np.ndarray | None:
        """Brightened, and encoded for a screen."""
        frames = as_array(inputs[0])
        return as_pictures(torch.from_numpy(srgb_encoded((frames / (np.percentile(frames, 99.5) or 1)).clip(0, 1))))

    def target_in_words(self, samples: Samples, target: Any) -> str:
        return "RGB " + " ".join(f"{value:.2f}" for value in F.normalize(target.float(), dim=0).tolist())

    def correction(self, output: Tensor) -> list[float] | None:
        light = output.abs().float().clamp_min(1e-3 * float(output.abs().max()) or 1.0)
        return (light.mean() / light).tolist()

    def regressions(self, targets: Any, outputs: Tensor) -> list[Regression]:
        logarithms = np.log(as_array(targets).clip(1e-4))

        def colours(guesses: np.ndarray) -> Tensor:
            return torch.from_numpy(np.exp(guesses - guesses.max(1, keepdims=True)))

        return [(logarithms - logarithms.mean(1, keepdims=True), colours)]

    def twin(self, model: Callable[[], TrainedModel], sites: Sequence[str]) -> tuple[Callable[[], Any], dict[str, str]]:
        try:
            fresh = model()
            masks = next(fresh.batches(fresh.split.train[-1:])).masks
            grid = ("spatial" in masks and masks["spatial"].on_one_grid().grid) or DEFAULT_GRID
        except (Exception, SystemExit):  # the model's own check or training reports it
            grid = DEFAULT_GRID
        return partial(PatchTwin, grid, tuple(sorted(sites))), {kind: kind for kind in sites}

    def context_shift(self, model: TrainedModel, batch: Batch, kind: str, generator: torch.Generator) -> Tensor:
        return context_shift(model, batch, kind, generator)
