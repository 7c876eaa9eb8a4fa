"""Colour constancy as a task: linear RGB [N, T, 3, H, W] in, the light's colour [N, 3] out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import tcc_models
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.saliency.inputs import as_array, describe, how_to_call
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.settings import Margins
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.tasks.colour_constancy.angles import angular_error
from faithfulness_tests.tasks.colour_constancy.context import context_shift
from faithfulness_tests.tasks.colour_constancy.patch_twin import DEFAULT_GRID, PatchTwin
from faithfulness_tests.tasks.colour_constancy.samples import SequenceSamples, open_path, open_sequence_dataset
from faithfulness_tests.tasks.pictures import as_pictures
from faithfulness_tests.tasks.task import FLOOR_NOISE, Regression, Task
from tcc_models.data.curves import srgb_encoded
from tcc_models.variants import DESIGNS, same_network_as

if TYPE_CHECKING:
    from faithfulness_tests.measurements.trained import Batch, TrainedModel
    from faithfulness_tests.store.experiment import Experiment
    from faithfulness_tests.store.recipes import Recipe
    from faithfulness_tests.study import Study
    from faithfulness_tests.tasks.splits import Samples, Split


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
    chapters = "faithfulness_tests.tasks.colour_constancy.chapters"
    foreign_settings = ()
    offers = ("warm and cool light",)
    twin_masks = ("spatial", "temporal")

    def __init__(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def check(self, study: Study) -> None:
        if explained := [name for name, variant in study.judged.items() if variant.explainers]:
            raise BadInput(
                f"Variant {explained[0]!r} has `explainers`, which explain a class. Name the study's `task`."
            )

    def built_in(self, name: str, study: Study) -> dict[str, Any]:
        require_known("variant", name, DESIGNS)
        weights = {"encoder_weights": str(study.encoder_weights)} if study.scale == "paper" else {}
        build = partial(tcc_models.build, same_network_as(name), study.scale, **weights)  # type: ignore[arg-type]
        return {"build": build, "sites": DESIGNS[name].sites, "twin": partial(build, twin=True)}

    def open(self, experiment: Experiment) -> Samples:
        is_path = isinstance(experiment.study.data, str | PathLike | None)
        return open_path(experiment) if is_path else open_sequence_dataset(experiment)

    def functions(self, training: bool) -> dict[str, Any]:
        return {}

    def training_recipe(self, recipe: Recipe, study: Study) -> Recipe:
        return recipe | dict.fromkeys(("augment", "augmented"), study.augment)  # stored keys hold both names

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

    def trivial_guess(self, split: Split, output: Tensor) -> Tensor | None:
        return torch.from_numpy(as_array(split.samples.targets(split.known)).mean(0))

    def observations(self, batch: Batch) -> dict[str, Any]:
        samples, grey_world = batch.split.samples, batch.inputs.mean((1, 3, 4))
        if isinstance(samples, SequenceSamples):  # worked out in double precision
            grey_world = torch.from_numpy(samples.sequences.grey_world[batch.indices])
        return {"estimates": batch.outputs, "grey-world": batch.error(grey_world)}

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        return (inputs * (1 + FLOOR_NOISE * torch.randn(inputs.shape, generator=generator).to(inputs))).clamp(0, 1)

    def differentiated(self, outputs: Tensor, learned: Tensor) -> Tensor:
        return F.normalize(outputs.float(), dim=1, eps=1e-30)

    def weighs_steps(self, name: str, mask: Mask) -> bool:
        """A gate may have as many channels as there are frames."""
        return name == "temporal" or mask.sums_to_one

    def pictures(self, split: Split, index: int, inputs: Any) -> np.ndarray | None:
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
