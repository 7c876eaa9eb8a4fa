"""The task of colour constancy takes linear RGB [N, T, 3, H, W], and gives the light's colour [N, 3]."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, describe, how_to_call
from faithfulness_tests.data.pictures import as_pictures
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.papers.colour_constancy.context import context_shift
from faithfulness_tests.papers.colour_constancy.illuminant import Illuminant
from faithfulness_tests.papers.colour_constancy.patch_twin import DEFAULT_GRID, PatchTwin
from faithfulness_tests.papers.colour_constancy.samples import (
    GREY_CARD,
    SequenceSamples,
    open_path,
    open_sequence_dataset,
)
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import Recipe
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.task import FLOOR_NOISE, Task
from faithfulness_tests.words import Words
from tcc_models.data.curves import srgb_encoded


class ColourConstancy(Task):
    words = Words(
        "colour constancy", "angular error", "°", 2,
        sample="sequence", output="estimate", target="the light's colour", step="frame", order="time",
        feature="patch or frame",
        about="Each model sees a short sequence of frames and estimates the colour of the light, called the "
        "illuminant, so that a camera can undo its tint. The error is the angle between that and the true colour.",
    )  # fmt: skip
    target: Target = Illuminant()
    revision = None  # the measurements' own stand for it
    chapters = "faithfulness_tests.papers.colour_constancy.chapters"
    offers = ("warm and cool light",)
    twin_masks = ("spatial", "temporal")
    holds_to_its_marks = False  # the rest of a scene is lit too, so it is no shortcut
    context_shift = staticmethod(context_shift)

    def __init__(self, *, target: Target | None = None, features: Any = None) -> None:
        self._aim(target, features)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def open(self, source: Source) -> Samples:
        is_path = isinstance(source.data, str | PathLike | None)
        return open_path(source) if is_path else open_sequence_dataset(source)

    def has_targets(self, data: Any) -> bool:
        return True

    def marked_columns(self, data: Any) -> Sequence[str]:
        return [GREY_CARD] if data is None else []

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

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        noisy = inputs * (1 + FLOOR_NOISE * torch.randn(inputs.shape, generator=generator).to(inputs))
        return noisy.clamp(0, 1)

    def pictures(self, inputs: Any, ranges: Any) -> np.ndarray | None:
        """The frames are brightened, and encoded for a screen."""
        frames = as_array(inputs[0])
        white = np.percentile(frames, 99.5) or 1
        encoded = srgb_encoded((frames / white).clip(0, 1))
        return as_pictures(torch.from_numpy(encoded))

    def twin(self, model: Callable[[], TrainedModel], sites: Sequence[str]) -> tuple[Callable[[], Any], dict[str, str]]:
        try:
            fresh = model()
            masks = next(fresh.batches(fresh.split.train[-1:])).masks
            grid = masks["spatial"].on_one_grid().grid if "spatial" in masks else None
        except (Exception, SystemExit):  # the model's own check or training reports it
            grid = None
        return partial(PatchTwin, grid or DEFAULT_GRID, tuple(sorted(sites))), {kind: kind for kind in sites}
