"""The check before training: one small batch explains a wrong site or shape."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.inputs import are_alike, as_array, each_tensor, largest, tensors_in
from faithfulness_tests.data.texts import TextSamples
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.models.fitting import Build
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.sites.candidates import Candidate, nearest
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.names import WrongSite
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.tasks.splits import Split

SHORT = 4  # tokens
TRIED_INCOMPLETE = 20  # samples
ROUNDING = 1e-4  # of the largest output: a GPU may sum in another order each time


def require_fresh(build: Build) -> None:
    first = build()
    second = build()
    if not isinstance(first, nn.Module):
        raise BadInput(f"`build` returns a {type(first).__name__}, not an nn.Module.")
    learned = {id(parameter) for parameter in first.parameters() if parameter.requires_grad}
    if any(id(parameter) in learned for parameter in second.parameters()):
        raise BadInput(
            "`build` returns the same parameters each time, so the folds would leak. Make a new model in it."
        )


def require_repeatable(run: Callable[[], Tensor]) -> None:
    first = run()
    second = run()
    if not are_alike(as_array(first), as_array(second), ROUNDING):
        raise BadInput(
            "The model gives other outputs each time it runs in eval mode, even from one seed, so no two passes can "
            "be compared. Draw from torch's global generator, and keep no state between calls."
        )


def checked_sites(module: nn.Module, split: Split, view: Callable[..., TrainedModel]) -> TrainedModel:
    first = _examples(split)[:1]
    split.task.features.require_fit(split.samples, first[0], split.load(first)[0])
    try:
        model = view(module, split)
        _require_longest_text_fits(model)
        _require_missing_values_fit(model)
        _check_sites(model)
    except WrongSite as problem:
        hint = _nearest_sites(view(module, split, with_sites=False), problem.site)
        raise BadInput(f"{problem}{hint}") from None
    return model


def candidate_sites(model: TrainedModel) -> list[Candidate]:
    indices = _examples(model.split)[: model.engine.max_batch]
    return model.engine.candidate_sites(model.split.load(indices)[0])


def _nearest_sites(model: TrainedModel, name: str) -> str:
    try:
        sites = nearest(candidate_sites(model), name)
    except Exception:  # the wrong site is the first thing to mend
        return ""
    listed = ", ".join(f"{site.name!r} {site.shape}" for site in sites)
    return f" The nearest sites that run: {listed or 'none'}. --faithfulness-sites lists them all."


def _check_sites(model: TrainedModel) -> None:
    """Whether a mask has any effect is not asked here: a gate may start at zero."""
    split = model.split
    sample = model.task.words.sample
    indices = _examples(split)
    inputs, targets = split.load(indices)
    try:
        outputs, masks = model.predict(inputs)
    except Exception as error:
        if isinstance(error, WrongSite | ArithmeticError) or not _takes_one(model, indices):
            raise
        raise BadInput(
            f"The model runs on one {sample}, but on {len(indices)} it raises {error!r}. If it takes one at a time, "
            "give its Variant `max_batch=1`."
        ) from error
    if tensors_in(inputs):
        model.task.target.require_fit(outputs, model.task.features.main.values(inputs))
    _require_labels_fit(model, outputs[:1])
    model.task.errors(outputs, targets)
    require_repeatable(lambda: model.predict(inputs)[0])
    if masks and model.sites:
        _require_own_outputs(model, inputs, outputs, masks)
    rotated = model.predict(split.load(np.roll(indices, 1))[0])[1] if masks else {}
    for site in model.sites:
        values = masks[site.kind].values
        if values.shape[2] == 1:
            raise site.is_wrong(
                "has only one cell to weigh. Give the model larger inputs (for files, by `frame_size`) or more "
                "frames, or name the module after the softmax or sigmoid that gives the whole mask."
            )
        if not torch.allclose(rotated[site.kind].values, values.roll(1, 0), rtol=1e-2, atol=1e-3 * values.max().item()):
            raise BadInput(
                f"{site} gives a {sample} another mask when the batch is reordered. The mask must be laid out "
                f"{sample} by {sample}, and must not be random in eval mode."
            )


@torch.no_grad()
def _require_own_outputs(model: TrainedModel, inputs: Any, outputs: Tensor, masks: dict[str, Mask]) -> None:
    with same_draws(model.split.draw_seed, model.split.device):
        plain = model.engine.forward(each_tensor(Tensor.clone, inputs))
        again = model.engine.forward(each_tensor(Tensor.clone, inputs))
    is_random = difference(again, plain, model.model)  # then a pass with hooks may draw in another order
    differences = {
        "read": None if is_random else difference(outputs, plain, model.model),
        "given its own weights back": difference(model.predict(inputs, masks)[0], outputs, model.model),
    }
    for when, how in differences.items():
        if how:
            names = " and ".join(repr(site.name) for site in model.sites)
            raise BadInput(f"The model is another when the site {names} is {when}: {how}. Name another site.")


@torch.no_grad()
def _require_longest_text_fits(model: TrainedModel) -> None:
    split = model.split
    if not isinstance(split.samples, TextSamples):
        return
    longest = np.array([split.samples.values.argmax()])
    inputs = split.load(longest)[0]
    try:
        model.engine.forward(inputs)
    except (IndexError, RuntimeError) as error:
        # The same tokens in a short text show whether it is the length. The last may be one that the model needs.
        model.engine.forward(each_tensor(lambda tokens: torch.cat([tokens[:, :SHORT], tokens[:, -1:]], 1), inputs))
        raise BadInput(
            f"The longest text ({split.name_of(longest[0])}) has {largest(inputs).shape[1]:,} tokens, and the model "
            f"raises {error!r} on it, but not on its start. Set the tokenizer's `model_max_length` to the most that "
            "the model takes. Longer texts are then cut, and counted."
        ) from error


@torch.no_grad()
def _require_missing_values_fit(model: TrainedModel) -> None:
    samples = model.split.samples
    incomplete = samples.incomplete if isinstance(samples, DatasetSamples) else ()
    for index in incomplete[:TRIED_INCOMPLETE]:
        if not model.engine.forward(model.split.load(np.array([index]))[0]).isfinite().all():
            raise BadInput(
                f"Sample {index} of the data has a missing value (NaN), and the model returns NaN for it. Fill it in "
                "as the model's training did, or leave the sample out."
            )


def _require_labels_fit(model: TrainedModel, output: Tensor) -> None:
    """Try the highest class among a file's labels, so that the error can name its row."""
    labels = model.split.samples.labels if isinstance(model.split.samples, DatasetSamples) else ()
    if labels and isinstance(labels[0], int):
        index = int(np.argmax(labels))
        try:
            model.task.errors(output, model.split.targets(np.array([index])))
        except BadInput as problem:
            raise BadInput(f"{model.split.name_of(index)}: {problem}") from None


def _takes_one(model: TrainedModel, indices: np.ndarray) -> bool:
    try:
        model.predict(model.split.load(indices[:1])[0])
    except Exception:
        return False
    return True


def check_loss(model: TrainedModel) -> None:
    inputs, targets = model.split.load(_examples(model.split))
    outputs = model.predict(inputs)[0].float().requires_grad_()
    if not model.task.training_loss(outputs, targets).requires_grad:
        raise BadInput("The task's `error` or `loss` has no gradient, so nothing can be trained. Give Task(loss=...).")


def _examples(split: Split) -> np.ndarray:
    """Choose a few samples of a typical size, which several have. The smallest size may have only one cell."""
    sizes = split.samples.sizes
    kinds, counts = np.unique(sizes[sizes >= 0], return_counts=True)
    larger = np.arange(len(kinds)) >= min(1, len(kinds) - 1)
    larger_and_shared = larger & (counts > 1)
    choice = kinds[larger_and_shared] if larger_and_shared.any() else kinds[larger]
    typical_size = choice[(len(choice) - 1) // 2]
    alike = np.flatnonzero(sizes == typical_size)
    shapes = [tensor.shape[1:2] for tensor in tensors_in(split.load(alike[:1])[0])]
    return np.resize(alike, 3 if (2,) in shapes else 2)  # N is not the next axis's length, so no shape is misread
