"""What the judge asks of a task, and the answers for one that only knows its error."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.inputs import (
    as_array,
    describe,
    each_tensor,
    how_to_call,
    main_input,
    tensors_in,
    with_main_input,
)
from faithfulness_tests.data.pictures import as_pictures, is_image, users_picture
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.data.source import Source
from faithfulness_tests.features.features import Features, blurred, centre, edges, mean_filling
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.settings import Effort, Margins, Thresholds
from faithfulness_tests.statistics.guards import unlearned
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.store.recipes import Recipe

FLOOR_NOISE = 0.01
MOST_COMPONENTS = 16  # of an output that are differentiated one by one
Regression = tuple[np.ndarray, Callable[[np.ndarray], Tensor]]  # what to predict, and from a prediction to outputs
BlindMap = Callable[[Samples, int, Tensor], Tensor]  # from a sample's index and main input to a weight per place


def predicted(outputs: Tensor) -> Tensor:
    return outputs.reshape(len(outputs), -1).argmax(1)


class Task:
    """`error(outputs, targets)` gives one number per sample, lower being better. docs/tasks.md has the other keywords.

    The methods are the judge's own business. The built-in tasks override those that they have better answers to.
    """

    words = Words()
    margins = Margins(math.nan, math.nan, math.nan)  # unknown until the outputs are
    revision: str | None = "bare task"
    measuring_revisions: Sequence[str] = ()  # raising one of these retrains nothing
    part = ""  # names a study that runs beside the main one
    explainer_criteria: Sequence[str] = ("deletion", "model_randomisation", "class_sensitivity")
    gives_probabilities = False  # if so, deletion scores the fall in the predicted one, whatever the map's signs
    chapters: str | None = None  # the module with the report's chapters on this task alone
    offers: Sequence[str] = ()  # what only some tasks can give a criterion
    removals: Sequence[str] = ("mean", "blur")  # the ways to delete a feature
    most_deleted: int | None = None  # samples per fold
    remove: Callable[[Any, Tensor], Any] | None = None
    picture: Callable[[Any], Any] | None = None
    twin_masks: Sequence[str] = ()  # those that its own twin has, for a variant that names none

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
        return used | {"collate": self.collate}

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
        return outputs if outputs.shape[:1] == (count,) else outputs[None]

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        return as_array(self._per_sample(outputs, targets))

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        return (self.loss(outputs, targets) if self.loss else self._per_sample(outputs, targets)).mean()

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """[N], with a gradient."""
        return torch.linalg.vector_norm((outputs - others).reshape(len(outputs), -1), dim=1)

    def distances(self, outputs: Tensor, others: Tensor) -> np.ndarray:
        return as_array(self.distance(outputs.double(), others.double()))

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """One like `output` that knows only the training targets."""
        targets = split.samples.targets(split.known)
        if not isinstance(targets, Tensor) or targets[0].numel() != output.numel():
            return None
        return targets.double().mean(0).view_as(output).to(output.device, torch.result_type(output, 1.0))

    def why_unlearned(self, folds: Folds, thresholds: Thresholds, who: str, cause: str | None) -> str | None:
        return unlearned(folds, thresholds, self.words, who, cause)

    def observations(
        self, split: Fold, indices: np.ndarray, inputs: Any, targets: Any, outputs: Tensor
    ) -> dict[str, Any]:
        """Arrays to keep beside the errors."""
        return {}

    # Saliency

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        """The inputs whose masks give the divergence's floor."""

        def noisy(values: Tensor) -> Tensor:
            if not values.is_floating_point() or values.eq(0).logical_or(values.eq(1)).all():  # such as a padding mask
                return values
            return values * (1 + FLOOR_NOISE * torch.randn(values.shape, generator=generator).to(values))

        return each_tensor(noisy, inputs)

    def explained(self, outputs: Tensor, targets: Any) -> Tensor:
        """The component of each output that an explainer explains."""
        return predicted(outputs)

    def randomised_samples(self, split: Fold, effort: Effort) -> tuple[np.ndarray, str]:
        """Those on which an explainer's ranks are compared, and the setting that limits them."""
        drawn = np.random.default_rng([split.seed, split.fold]).permutation(len(split.test))
        return split.test[np.sort(drawn[: effort.randomised_samples])], "randomised_samples"

    def randomised_cap(self, effort: Effort) -> int | None:
        """How many samples an explainer's randomisation checks may score, if the user has said."""
        return effort.randomised_samples if effort.is_set("randomised_samples") else None

    def differentiated(self, outputs: Tensor, learned: Tensor) -> Tensor:
        """The components [N, K] whose gradients give the model's reliance. `learned` are those with its own masks."""
        components = outputs.reshape(len(outputs), -1).float()
        if components.shape[1] <= MOST_COMPONENTS:
            return components
        # Random projections keep the sum of the squares, on average.
        draws = torch.randn(components.shape[1], MOST_COMPONENTS, generator=torch.Generator().manual_seed(0))
        return components @ draws.to(components)

    def weighs_steps(self, name: str, sums_to_one: bool) -> bool:
        """Whether a mask as long as the input's first axis is about that axis, and not by chance."""
        return True

    # Deletion

    def features(self, samples: Samples, index: int | None, inputs: Any, axis: int | None) -> Features:
        """Of one sample, given as a batch: along that axis of the main input, or else over its last two."""
        shape, special = main_input(inputs).shape[1:], samples.special_places(inputs)
        if axis is None:
            return Features.patches(shape)
        return Features.items(shape, axis - 1, special[0] if special is not None and axis == 1 else None)

    def blind_maps(self, features: Features) -> dict[str, BlindMap | None]:
        """Those that never saw the model, by name. None stands for another sample's saliency."""
        of_pictures: dict[str, BlindMap] = {
            "edges": lambda samples, index, main: edges(main),
            "the centre": lambda samples, index, main: centre(main),
        }
        return {**(of_pictures if features.kind == "patches" else {}), "another sample's saliency": None}

    def without(self, samples: Samples, inputs: Any, features: Features, places: list[Tensor], how: str) -> list[Any]:
        """One sample, given as a batch, with each of these sets of places removed."""
        main = main_input(inputs)
        places = [each[None].to(main.device) for each in places]
        if self.remove:
            return [self.remove(each_tensor(Tensor.clone, inputs), each) for each in places]
        if not main.is_floating_point():
            raise NotApplicable("Deletion can't tell what a removed token becomes. Give Task(remove=...).")
        filling = blurred(main[0]) if how == "blur" and features.kind == "patches" else mean_filling(main[0], features)
        return [with_main_input(inputs, torch.where(each, filling, main)) for each in places]

    def change_by_deletion(self, outputs: Tensor, original: Tensor) -> np.ndarray:
        return self.distances(outputs, original)

    def evidence(self, outputs: Tensor, component: int) -> Tensor:
        """[N]: how strongly each output speaks for one of its components."""
        return outputs.reshape(len(outputs), -1)[:, component].double()

    # The report

    def pictures(self, split: Fold, index: int, inputs: Any) -> np.ndarray | None:
        """Of one sample, given as a batch."""
        sample = main_input(inputs)[0]
        if self.picture:
            return users_picture(self.picture(each_tensor(lambda tensor: tensor[0].cpu(), inputs)))
        if not is_image(sample):
            return None
        low, high = split.channel_ranges
        return as_pictures((sample.cpu() - low) / (high - low).clamp_min(1e-12))

    def output_in_words(self, samples: Samples, output: Tensor) -> str:
        return self.target_in_words(samples, output)

    def target_in_words(self, samples: Samples, target: Any) -> str:
        numbers = [number for tensor in tensors_in(target) for number in tensor.flatten()[:5].tolist()]
        return ", ".join(f"{number:.3g}" for number in numbers[:4]) + (", …" if len(numbers) > 4 else "")

    def correction(self, output: Tensor) -> list[float] | None:
        """The gains of red, green and blue with which a picture can show an output."""
        return None

    # WP2

    def regressions(self, targets: Any, outputs: Tensor) -> list[Regression]:
        """Ways to reach the answer from the masks alone. Outputs may be logits, which no target looks like."""
        fitting = isinstance(targets, Tensor) and targets.numel() == outputs.numel()
        return [
            (
                as_array(values).reshape(len(outputs), -1),
                lambda found: outputs.new_tensor(found).view(-1, *outputs.shape[1:]),
            )
            for values in ((targets, outputs) if fitting else (outputs,))
        ]

    def _per_sample(self, outputs: Tensor, targets: Any) -> Tensor:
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
