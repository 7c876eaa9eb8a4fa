"""A task: a reader, an error, a target, features, and a way to show a sample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.inputs import as_array, describe, each_tensor, how_to_call
from faithfulness_tests.data.pictures import as_pictures, is_image, users_picture
from faithfulness_tests.data.samples import Fold, Samples, Source
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Effort
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.store.recipes import Recipe
from faithfulness_tests.targets.target import Target

FLOOR_NOISE = 0.01


class Task:
    """`error(outputs, targets)` gives one number per sample, lower being better. docs/tasks.md has the other keywords.

    The methods are the judge's own business. The built-in tasks override those that they have better answers to.
    """

    target = Target()
    features: Features = Unstated()
    words = Words()
    revision: str | None = "bare task"
    part = ""  # names a study that runs beside the main one
    explainer_criteria: Sequence[str] = ("deletion", "model_randomisation", "class_sensitivity")
    chapters: str | None = None  # the module with the report's chapters on this task alone
    offers: Sequence[str] = ()  # what only some tasks can give a criterion
    most_deleted: int | None = None  # samples per fold
    twin_masks: Sequence[str] = ()  # those that its own twin has, for a variant that names none
    error: Callable[[Tensor, Any], Any] | None = None  # None leaves it to the target
    loss: Callable[[Tensor, Any], Tensor] | None = None
    remove: Callable[[Any, Tensor], Any] | None = None
    picture: Callable[[Any], Any] | None = None

    def __init__(
        self,
        error: Callable[[Tensor, Any], Any],
        *,
        loss: Callable[[Tensor, Any], Tensor] | None = None,
        unit: str = "",
        groups: Sequence[Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        remove: Callable[[Any, Tensor], Any] | None = None,
        picture: Callable[[Any], Any] | None = None,
    ) -> None:
        optional = {"loss": loss, "collate": collate, "remove": remove, "picture": picture}
        for name, function in ({"error": error} | {n: f for n, f in optional.items() if f is not None}).items():
            if not callable(function):
                raise BadInput(f"The task's `{name}` is {function!r}. It must be a function.")
        self.remove, self.picture = remove, picture
        self.error, self.loss, self.groups, self.collate = error, loss, groups, collate
        self.words = replace(self.words, unit=f" {unit}" if unit[:1].isalpha() else unit) if unit else self.words

    # The study and its data

    def refresh(self) -> None:
        """As a run begins: forget what was read, since it may have changed."""

    def open(self, source: Source) -> Samples:
        return open_dataset(Reader(source.data, self.prepare), self.groups, self.collate, source)

    def has_targets(self, data: Any) -> bool:
        return True

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        return inputs, target

    def functions(self, training: bool) -> dict[str, Any]:
        """The user's code that a training, or else a measurement, depends on."""
        used = {"loss": self.loss or self.error} if training else {"error": self.error}
        return used | {"collate": self.collate} if self.error else {}

    def training_recipe(self, recipe: Recipe, samples: Samples) -> Recipe:
        return recipe

    # Outputs

    def outputs(self, returned: Any, count: int) -> Tensor:
        outputs = returned.get("logits", returned) if isinstance(returned, Mapping) else returned
        outputs = getattr(outputs, "logits", outputs)
        if not isinstance(outputs, Tensor) or (count > 1 and outputs.shape[:1] != (count,)):
            raise BadInput(
                f"For {count} sample(s), the model returns {describe(outputs)}, not a tensor [{count}, ...]. "
                f"{how_to_call(outputs)}"
            )
        return self.target.read(outputs if outputs.shape[:1] == (count,) else outputs[None])

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        return as_array(self._per_sample(outputs, targets)) if self.error else self.target.errors(outputs, targets)

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        return (self.loss or (self._per_sample if self.error else self.target.loss))(outputs, targets).mean()

    # Saliency

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        """The inputs whose masks give the divergence's floor."""

        def noisy(values: Tensor) -> Tensor:
            if not values.is_floating_point() or values.eq(0).logical_or(values.eq(1)).all():  # such as a padding mask
                return values
            return values * (1 + FLOOR_NOISE * torch.randn(values.shape, generator=generator).to(values))

        return each_tensor(noisy, inputs)

    def randomised(self, split: Fold, effort: Effort) -> tuple[np.ndarray, int | None, str]:
        """For an explainer's randomisation checks: the samples for ranks, the most for scores, and their setting."""
        drawn, most = np.random.default_rng([split.seed, split.fold]).permutation(len(split.test)), "randomised_samples"
        cap = effort.randomised_samples if effort.is_set(most) else None
        return split.test[np.sort(drawn[: effort.randomised_samples])], cap, most

    def weighs_steps(self, name: str, sums_to_one: bool) -> bool:
        """Whether a mask as long as the input's first axis is about that axis, and not by chance."""
        return True

    def pictures(self, split: Fold, inputs: Any) -> np.ndarray | None:
        """For the report: of one sample, given as a batch."""
        sample = self.features.values(inputs)[0]
        if self.picture:
            return users_picture(self.picture(each_tensor(lambda tensor: tensor[0].cpu(), inputs)))
        if not is_image(sample):
            return None
        low, high = split.channel_ranges
        return as_pictures((sample.cpu() - low) / (high - low).clamp_min(1e-12))

    def _per_sample(self, outputs: Tensor, targets: Any) -> Tensor:
        assert self.error
        count = len(outputs)
        if isinstance(targets, Tensor) and {outputs.shape, targets.shape} == {(count,), (count, 1)}:
            try:  # they would broadcast to [N, N], unless the function allows for it
                fits = torch.as_tensor(self.error(outputs, targets)).numel() == count
            except (RuntimeError, ValueError):
                fits = False
            targets = targets if fits else targets.view_as(outputs)
        errors = torch.as_tensor(self.error(outputs, targets))
        if errors.numel() != count or (count > 1 and len(errors) != count):
            raise BadInput(
                f"For outputs of {describe(outputs)} and targets of {describe(targets)}, the task's `error` returns "
                f"{describe(errors)}. It must return one number per sample: [{count}]."
            )
        return errors.reshape(count).to(torch.result_type(errors, 1.0))
