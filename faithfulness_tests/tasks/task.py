"""A task: a reader, an error, a target, features, and a way to show a sample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.frames import FrameRows
from faithfulness_tests.data.inputs import as_array, describe, each_tensor, how_to_call
from faithfulness_tests.data.labelled import NO_LABEL, UNLABELLED
from faithfulness_tests.data.pictures import as_pictures, users_picture
from faithfulness_tests.data.samples import Fold, Samples, Source
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.several import as_features
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.problems import RECIPES, BadInput, require_list
from faithfulness_tests.settings import Effort, Margins
from faithfulness_tests.store.recipes import Recipe, key_of
from faithfulness_tests.targets.target import Target
from faithfulness_tests.words import Words

FLOOR_NOISE = 0.01


class RandomisedSamples(NamedTuple):
    """Says which samples an explainer's randomisation checks take."""

    ranked: np.ndarray  # where ranks decide
    most_scored: int | None
    setting: str  # that limits both


class Task:
    """`target` is what is explained, and `features` how an input is cut. docs/tasks.md has the other keywords.

    The methods are the judge's own business. The built-in tasks override those that they have better answers to.
    """

    target: Target = Target()
    features: Features = Unstated()
    words = Words()
    revision: str | None = "bare task"
    part = ""  # names a study that runs beside the main one
    explainer_criteria: Sequence[str] = ("deletion", "model_randomisation", "class_sensitivity")
    chapters: str | None = None  # the module with the report's chapters on this task alone
    offers: Sequence[str] = ()  # what only some tasks can give a criterion
    most_deleted: int | None = None  # samples per fold
    twin_masks: Sequence[str] = ()  # those that its own twin has, for a variant that names none
    follows_its_paper = False  # whose methods start from black, and whose LRP has only the ε rule
    holds_to_its_marks = True  # whether the evidence that its data marks is all that a model may rely on
    needs_completing = False  # whether a model adds to each sample, as it does an answer
    caches: Sequence[str] = ()  # the attributes that only follow from others, and so are in no key
    why_untrainable = "The data has no labels, so nothing can be trained. Give it a `label` column."  # if it has none
    error: Callable[[Tensor, Any], Any] | None = None  # None leaves it to the target
    loss: Callable[[Tensor, Any], Tensor] | None = None
    remove: Callable[[Any, Tensor], Any] | None = None
    picture: Callable[[Any], Any] | None = None
    collate: Callable[[list[Any]], Any] | None = None
    classes: Sequence[str] = ()

    def __init__(
        self,
        error: Callable[[Tensor, Any], Any] | None = None,
        *,
        target: Target | None = None,
        features: Any = None,
        classes: Sequence[str] = (),
        loss: Callable[[Tensor, Any], Tensor] | None = None,
        unit: str = "",
        groups: Sequence[Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        remove: Callable[[Any, Tensor], Any] | None = None,
        picture: Callable[[Any], Any] | None = None,
    ) -> None:
        if error is None and target is None:
            raise BadInput(f"A Task needs a `target`, such as Score(), or an `error`. See {RECIPES}.")
        functions = {"error": error, "loss": loss, "collate": collate, "remove": remove, "picture": picture}
        for name, function in functions.items():
            if function is not None and not callable(function):
                raise BadInput(f"The task's `{name}` is {function!r}. It must be a function.")
        self.remove = remove
        self.picture = picture
        self.error = error
        self.loss = loss
        self.groups = groups
        self.collate = collate
        if require_list("classes", classes):
            self.classes = list(map(str, classes))
        self._aim(target, features)
        words = self.words
        if unit:
            words = replace(words, unit=f" {unit}" if unit[:1].isalpha() else unit)
        self.words = words  # it is set even without a unit, since stored keys hold the attribute

    def _aim(self, target: Target | None, features: Any) -> None:
        """What isn't given sets no attribute, so that stored keys hold."""
        if target is not None:
            if not isinstance(target, Target):
                raise BadInput(f"The task's `target` is {target!r}. Write one such as target=Score(). See {RECIPES}.")
            self.target = target.among(self.classes)
            if self.scorer is self.target:
                self.words = replace(self.words, **target.wording)
        if features is not None:
            self.features = as_features(features)
            self.words = replace(self.words, feature=self.features.noun)

    @property
    def is_aimed(self) -> bool:
        """Tells whether the user has named the task's target."""
        return self.target is not type(self).target

    @property
    def names_its_features(self) -> bool:
        return self.features is not type(self).features

    @property
    def margins(self) -> Margins:
        """The margin for accuracy is in the error's unit, so it comes from the scorer. The others are the target's."""
        return replace(self.target.margins, accuracy_margin=self.scorer.margins.accuracy_margin)

    @property
    def scorer(self) -> Target:
        """This is the target that reads the labels. Under an `error` of the user's they may have any form."""
        preset = type(self).target
        if self.error:
            return preset
        if self.target.defers_error and type(preset) is not Target:
            return preset
        return self.target

    # The study and its data

    def refresh(self) -> None:
        """Forgets what was read, since it may have changed. It is called as a run begins."""

    def open(self, source: Source) -> Samples:
        read = Reader(source.data, self.prepare)
        samples = open_dataset(read, self.groups, self.collate, source, self.features.takes_missing_values)
        if not isinstance(source.data, FrameRows):
            return replace(samples, classes=self.classes)
        columns = source.data.columns
        fingerprint = key_of({"rows": samples.fingerprint, "columns": columns.described()})
        classes = self.classes or list(map(str, source.data.classes))
        return replace(
            samples, title="the study's own table", fingerprint=fingerprint, classes=classes, columns=columns
        )

    def has_targets(self, data: Any) -> bool:
        """The first sample decides. If that can't be read, opening the data will say why."""
        try:
            return data[0][1] is not None
        except Exception:
            return True

    def marked_columns(self, data: Any) -> Sequence[str]:
        """Names the data's own columns that say where each sample's evidence lies."""
        return []

    def cites(self, data: Any) -> bool:
        """Tells whether the data has answers that cite their sources."""
        return False

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        if target is not None:
            return inputs, self.scorer.label(target, self.classes)
        if self.collate and self.error:
            return inputs, None
        return inputs, self.scorer.no_label

    def is_unlabelled(self, targets: Any) -> bool:
        """Tells whether any sample of a batch lacks its label."""
        if self.scorer.no_label == UNLABELLED:
            return bool(targets.min() == UNLABELLED)
        if not isinstance(targets, tuple | list):
            return False
        return any(isinstance(target, str) and target == NO_LABEL for target in targets)

    def functions(self, training: bool) -> dict[str, Any]:
        """Returns the user's code that a training, or else a measurement, depends on."""
        if not (self.error or self.loss or self.collate):
            return {}
        if training:
            return {"loss": self.loss or self.error, "collate": self.collate}
        return {"error": self.error, "collate": self.collate}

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
        if outputs.shape[:1] != (count,):  # the model has dropped the axis of a batch of one
            outputs = outputs[None]
        return outputs if self.error or self.loss else self.target.read(outputs)

    def errors(self, outputs: Tensor, targets: Any) -> np.ndarray:
        if self.is_unlabelled(targets):
            return np.full(len(outputs), np.nan)
        if self.error:
            return as_array(self._per_sample(outputs, targets))
        return self.scorer.errors(outputs, targets)

    def training_loss(self, outputs: Tensor, targets: Any) -> Tensor:
        if self.loss:
            losses = self.loss(outputs, targets)
        elif self.error:
            losses = self._per_sample(outputs, targets)
        else:
            losses = self.scorer.loss(outputs, targets)
        return losses.mean()

    # Saliency

    def with_noise(self, inputs: Any, generator: torch.Generator) -> Any:
        """Adds a little noise to the inputs. Their masks then give the divergence's floor."""

        def noisy(values: Tensor) -> Tensor:
            if not values.is_floating_point() or values.eq(0).logical_or(values.eq(1)).all():  # such as a padding mask
                return values
            noise = torch.randn(values.shape, generator=generator).to(values)
            return values * (1 + FLOOR_NOISE * noise)

        return each_tensor(noisy, inputs)

    def randomised(self, split: Fold, effort: Effort) -> RandomisedSamples:
        drawn = np.random.default_rng([split.seed, split.fold]).permutation(len(split.test))
        ranked = split.test[np.sort(drawn[: effort.randomised_samples])]
        most_scored = effort.randomised_samples if effort.is_set("randomised_samples") else None
        return RandomisedSamples(ranked, most_scored, "randomised_samples")

    @property
    def doubts_its_features(self) -> bool:
        """A built-in task knows its inputs, and so does a user who has written `remove`."""
        return self.revision == Task.revision and not self.remove

    def pictures(self, inputs: Any, ranges: Callable[[], tuple[Tensor, Tensor]]) -> np.ndarray | None:
        """Makes the report's pictures of one sample, given as a batch. `ranges` gives those of the data's channels."""
        if self.picture:
            sample = each_tensor(lambda tensor: tensor[0].cpu(), inputs)
            return users_picture(self.picture(sample))
        image = self.features.image(inputs)
        if image is None:
            return None
        low, high = ranges()
        return as_pictures((image.cpu() - low) / (high - low).clamp_min(1e-12))

    def _per_sample(self, outputs: Tensor, targets: Any) -> Tensor:
        """Calls the user's `error`, and checks that it gives one number per sample."""
        assert self.error
        count = len(outputs)
        if isinstance(targets, Tensor) and {outputs.shape, targets.shape} == {(count,), (count, 1)}:
            try:  # they would broadcast to [N, N], unless the function allows for it
                fits = torch.as_tensor(self.error(outputs, targets)).numel() == count
            except (RuntimeError, ValueError):
                fits = False
            if not fits:
                targets = targets.view_as(outputs)
        errors = torch.as_tensor(self.error(outputs, targets))
        if errors.numel() != count or (count > 1 and len(errors) != count):
            raise BadInput(
                f"For outputs of {describe(outputs)} and targets of {describe(targets)}, the task's `error` returns "
                f"{describe(errors)}. It must return one number per sample: [{count}]."
            )
        return errors.reshape(count).to(torch.result_type(errors, 1.0))
