"""A world for each target and each kind of features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.known_truth import networks
from benchmarks.known_truth.networks import Apart, Parts, Pooling, Segmenting
from benchmarks.known_truth.worlds import GLYPHS, World, looked_up, texts
from faithfulness_tests import Columns, Items, Label, Patches, PredictedClass, Region, Score, Sentences, Task

Drawn = tuple[Any, Tensor, Tensor]  # inputs, labels, and 1 for each feature that holds evidence
MARKS = GLYPHS[:, :4, :4].flatten(1)
WEIGHTS = torch.tensor([3.0, -2, 0, 0, 1.5, 0, 0, -1, 0, 0, 0, 0])  # of a table's columns
BCE = F.binary_cross_entropy_with_logits


def blocks(values: Tensor, side: int, axes: int) -> Tensor:
    """[N, blocks, each one's values], of an input [N, C, ...]."""
    for axis in range(2, 2 + axes):
        values = values.unfold(axis, side, side)
    return values.movedim(1, 1 + axes).flatten(1 + axes).flatten(1, axes)


def picture(cells: Tensor) -> Tensor:
    """The reverse of `blocks`, for 49 cells of 4 × 4."""
    return F.fold(cells.mT, 28, 4, stride=4)


def scattered(count: int, features: int, marks: int) -> list[Tensor]:
    """So many different features of each sample, each as [N, features, 1]."""
    order = torch.rand(count, features).argsort(1)
    return [(order == number).float()[..., None] for number in range(marks)]


def cluttered(count: int, loud: list[Tensor]) -> Tensor:
    return 0.05 * torch.randn(count, 49, 16) + 1.6 * sum(loud)


def waves(count: int) -> Drawn:
    """One stretch of the first lead is a bump or a dip, which is the class. The second is louder, and says nothing."""
    labels, [where] = torch.randint(2, (count,)), scattered(count, 16, 1)
    first = where * (2 * labels - 1).view(-1, 1, 1) * torch.hann_window(8) + 0.1 * torch.randn(count, 16, 8)
    return torch.stack([first.flatten(1), torch.randn(count, 128)], 1), labels, where[..., 0]


def findings(count: int) -> Drawn:
    """Each of three marks is there or not. The second is explained."""
    labels, places = (torch.rand(count, 3) < 0.6).float(), scattered(count, 49, 9)
    marks = sum(places[k] * MARKS[k] * labels[:, k, None, None] for k in range(3))
    return picture(cluttered(count, places[3:]) + marks), labels, places[1][..., 0]


def lesions(count: int) -> Drawn:
    """Two cells are a lesion. A mark elsewhere tells its class."""
    kinds, places = torch.randint(2, (count,)), scattered(count, 49, 8)
    lesion = places[0] + places[1]
    cells = cluttered(count, places[3:]) + lesion * MARKS[2] + places[2] * MARKS[kinds, None]
    labels = picture(lesion.expand(-1, -1, 16) * (1 + kinds).view(-1, 1, 1))[:, 0].long()
    return picture(cells), labels, (lesion + places[2])[..., 0]


def volumes(count: int) -> Drawn:
    """Three blocks are bright or dark, and the number is their sum. A louder channel says nothing."""
    where = sum(scattered(count, 27, 3))[..., 0]
    values = where * torch.randn(count, 27)
    first = F.interpolate(values.view(count, 1, 3, 3, 3), 6) + 0.05 * torch.randn(count, 1, 6, 6, 6)
    return torch.cat([first, 2 * torch.randn(count, 1, 6, 6, 6)], 1), values.sum(1), where


def rows(count: int) -> Drawn:
    """Four of twelve columns count. The others have outliers."""
    values = torch.randn(count, 12) ** torch.where(WEIGHTS == 0, 3, 1)
    return values, values @ WEIGHTS, (WEIGHTS != 0).float().expand(count, -1)


def one_by_one(row: Tensor) -> Tensor:
    return row.diag_embed()


def accounts(count: int) -> Drawn:
    """Each of three totals is the sum of two items, which have a channel of their own. A fourth is loud."""
    places = scattered(count, 20, 6)
    values = torch.cat([(places[k] + places[k + 3]) * torch.randn(count, 20, 1) for k in range(3)], 2)
    return torch.cat([values, 2 * torch.randn(count, 20, 1)], 2), values.sum(1), sum(places)[..., 0]


def largest_total(outputs: Tensor, intact: Tensor) -> Tensor:
    """A sample whose totals are all negative has none."""
    best, which = intact.max(1, keepdim=True)
    return outputs.gather(1, which).where(best > 0, torch.nan)[:, 0]


def charts(count: int) -> Drawn:
    """The class shows in the image, or else in a column. A third input, which is held fixed, says nothing."""
    labels, places = torch.randint(2, (count,)), scattered(count, 49, 4)
    in_image, sign = (torch.rand(count, 1) < 0.5).float(), 2.0 * labels[:, None] - 1
    image = picture(cluttered(count, places[1:]) + places[0] * MARKS[labels, None] * in_image[..., None])
    column = F.one_hot(torch.tensor(2), 6) * (1 - in_image)
    row = torch.randn(count, 6) * torch.tensor([1, 1, 0.1, 1, 1, 1]) + 2 * sign * column
    return (
        {"image": image, "row": row, "site": torch.rand(count, 2)},
        labels,
        torch.cat([places[0][..., 0] * in_image, column], 1),
    )


def image_and_row(inputs: dict[str, Tensor]) -> Tensor:
    return torch.cat([F.pad(blocks(inputs["image"], 4, 2), (0, 6)), F.pad(one_by_one(inputs["row"]), (16, 0))], 1)


def of_parts(
    draw: Callable[[int], Drawn], build: Callable[[], Pooling], task: Task, samples: int, loss: Any = None, **more: Any
) -> World:
    inputs, labels, truth = draw(samples)
    each = (
        [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
        if isinstance(inputs, dict)
        else inputs
    )
    pair = [networks.trained(build(), lambda count: draw(count)[:2], 800, loss) for _ in range(2)]
    main = inputs["image"] if isinstance(inputs, dict) else inputs
    return World(task, list(zip(each, labels, strict=True)), *pair, partial(looked_up, main, truth), **more)


def _one(loss: Any) -> Any:
    return lambda outputs, labels: loss(outputs[:, 0], labels.float())


def _of_region(outputs: Tensor) -> Tensor:
    region = (outputs.argmax(1, keepdim=True) == 1).float()
    return (outputs * region).sum((2, 3)) / region.sum((2, 3)).clamp_min(1)


def _cells() -> Parts:
    return Parts(partial(blocks, side=4, axes=2), 16)


AIMED: dict[str, Callable[[int], World]] = {
    "one logit, on a signal": partial(
        of_parts, waves, lambda: Apart(Parts(partial(blocks, side=8, axes=1), 16), 1),
        Task(target=PredictedClass(), features=Patches(16)),
        loss=_one(BCE), as_scores=lambda outputs: torch.cat([-outputs, outputs], 1) / 2,
    ),
    "a label, on patches": partial(
        of_parts, findings, lambda: Apart(_cells(), 3), Task(target=Label(1), features=Patches(7, 7)), loss=BCE
    ),
    "a region": partial(
        of_parts, lesions, lambda: Segmenting(_cells(), 3), Task(target=Region(1), features=Patches(7, 7)),
        as_scores=_of_region, shares_evidence=True,
    ),
    "a score, on a volume": partial(
        of_parts, volumes, lambda: Apart(Parts(partial(blocks, side=2, axes=3), 16), 1),
        Task(target=Score(), features=Patches(3, 3, 3)), loss=_one(F.mse_loss),
    ),
    "a score, on columns": partial(
        of_parts, rows, lambda: Apart(Parts(one_by_one, 12), 1), Task(target=Score(), features=Columns()),
        loss=_one(F.mse_loss),
    ),
    "a function, on items": partial(
        of_parts, accounts, lambda: Apart(Parts(lambda items: items, 4), 3),
        Task(target=Score(largest_total), features=Items()), as_scores=lambda outputs: outputs.amax(1, keepdim=True),
    ),
    "an image and a row": partial(
        of_parts, charts, lambda: Apart(Parts(image_and_row, 22), 2),
        Task(target=PredictedClass(), features={"image": Patches(7, 7), "row": Columns()}),
    ),
    "sentences": partial(texts, stop=2, features=Sentences()),
    "pairs": partial(texts, write=lambda words: (" ".join(words[:6]), " ".join(words[6:]))),
}  # fmt: skip
