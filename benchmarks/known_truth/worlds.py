"""Data in which only planted evidence tells the answer, each with a network that is trained on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import default_collate
from transformers import PreTrainedTokenizerFast

from benchmarks.known_truth import networks
from benchmarks.known_truth.networks import Cells, Pooling, Screening, Words
from faithfulness_tests import ImageClassification, PredictedClass, Task, TextClassification

Drawn = tuple[Tensor, Tensor, Tensor]  # inputs, targets, and a weight per place that is 1 where the evidence lies
GLYPHS = torch.tensor(
    [
        [[0, 0, 1, 0, 0], [0, 0, 1, 0, 0], [1, 1, 1, 1, 1], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]],
        [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 1, 0, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 1]],
        [[0, 1, 1, 1, 0], [1, 0, 0, 0, 1], [1, 0, 0, 0, 1], [1, 0, 0, 0, 1], [0, 1, 1, 1, 0]],
    ]
).float()
HUES = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]]).float()
VOCABULARY = ["[UNK]", "[MASK]", *(f"w{'x' * (number * 7 % 5)}{number}" for number in range(60))]
MASK = 1


@dataclass
class World:
    task: Task
    data: list[tuple[Any, Any]]
    model: Pooling
    another_model: Pooling  # trained in the same way
    truth: Callable[[Tensor], Tensor]  # from one input of the data to where its evidence lies
    is_redundant: bool = False
    shares_evidence: bool = False  # among its classes, so that another class's map is partly right
    as_scores: Callable[[Tensor], Tensor] | None = None  # from the outputs, where a target makes others of them

    @property
    def classes(self) -> int:
        """How many the target has to choose from."""
        if not self.as_scores:
            return self.model.head.out_features
        return self.as_scores(self.model(default_collate([self.data[0][0]]))).shape[1]

    @property
    def chooses_a_class(self) -> bool:
        """Otherwise the target names one class for all samples."""
        return self.classes > 1 and isinstance(self.task.target, PredictedClass)


def stamped(labels: Tensor, side: int, marks: Callable[[int], Tensor], copies: int, clutter: int) -> Drawn:
    """Each image has its class's mark, among blocks with stronger edges that say nothing. Copies fill whole cells."""
    count = len(labels)
    size = marks(0).shape[-1]
    images, truth = 0.05 * torch.randn(count, len(marks(0)), side, side), torch.zeros(count, side, side)
    for image, where, label in zip(images, truth, labels.tolist(), strict=True):
        for row, column in torch.randint(side - 2, (clutter, 2)).tolist():
            image[:, row : row + 3, column : column + 3] = 1.6
        corners = size * torch.randint(7, (copies, 2)) if copies > 1 else torch.randint(side - size + 1, (1, 2))
        for row, column in corners.tolist():
            image[:, row : row + size, column : column + size] = marks(label)
            where[row : row + size, column : column + size] = 1
    return images, labels, truth


def glyphs(count: int, clutter: int) -> Drawn:
    return stamped(torch.randint(len(GLYPHS), (count,)), 28, lambda label: GLYPHS[label][None], 1, clutter)


def copied_glyphs(count: int) -> Drawn:
    return stamped(torch.randint(len(GLYPHS), (count,)), 28, lambda label: GLYPHS[label, None, :4, :4], 4, 3)


def hues(count: int) -> Drawn:
    labels = torch.randint(len(HUES), (count,))
    return stamped(labels, 42, lambda label: 0.6 * HUES[label].view(3, 1, 1).expand(3, 7, 7), 1, 14)


def rare_glyphs(count: int) -> Drawn:
    """The last class has one image in sixteen."""
    is_rare = torch.randperm(count) < count / 16
    labels = torch.randint(2, (count,)).masked_fill(is_rare, 2)
    return stamped(labels, 28, lambda label: GLYPHS[label, None, :4, :4], 2, 4)


def scans(count: int) -> Drawn:
    """A third of the images have lesions. The others have nothing to find."""
    labels = (torch.randperm(count) < count / 3).long()
    images, _, truth = stamped(labels, 28, lambda label: label * GLYPHS[2, None, :4, :4], 2, 4)
    return images, labels, truth * labels[:, None, None]


def single_objects(count: int) -> Drawn:
    """One cell has its class's colour, on a nearly plain ground."""
    labels = torch.randint(3, (count,))
    cells = F.one_hot(torch.randint(49, (count,)), 49).view(count, 1, 7, 7)
    truth = F.interpolate(cells.float(), 28)
    images = truth * HUES[labels][..., None, None] + 0.002 * torch.randn(count, 3, 28, 28)
    return images, labels, truth[:, 0]


def ledgers(count: int) -> Drawn:
    """Of 20 items, three are flagged. The target is the sum of their values. A louder channel says nothing."""
    values, noise = torch.randn(count, 20), 2 * torch.randn(count, 20)
    flags = (torch.rand(count, 20).argsort(1) < 3).float()
    return torch.stack([values, flags, noise], 2), (values * flags).sum(1, keepdim=True), flags


def signals(count: int) -> Drawn:
    """Three steps of the first channel rise or dip, which is the class. The second is louder, and says nothing."""
    labels, starts = torch.randint(2, (count,)), torch.randint(38, (count, 1))
    truth = ((torch.arange(40) >= starts) & (torch.arange(40) < starts + 3)).float()
    first = 0.15 * torch.randn(count, 40) + truth * (2 * labels[:, None] - 1)
    return torch.stack([first, 1.5 * torch.randn(count, 40)], 2), labels, truth


def sentences(count: int, cues: Tensor, fillers: Tensor) -> Drawn:
    """Of 16 words, one is a cue for the class."""
    labels, truth = torch.randint(len(cues), (count,)), F.one_hot(torch.randint(16, (count,)), 16)
    chosen = cues[labels, torch.randint(cues.shape[1], (count,))]
    return chosen[:, None].where(truth.bool(), fillers[torch.randint(len(fillers), (count, 16))]), labels, truth.float()


def of_tensors(
    draw: Callable[[int], Drawn], build: Callable[[], Pooling], samples: int, task: Task | None = None, **more: Any
) -> World:
    inputs, targets, truth = draw(samples)
    data = list(zip(inputs, targets if targets.is_floating_point() else targets.tolist(), strict=True))
    many, answers, _ = draw(3000)

    def batches(count: int) -> tuple[Tensor, Tensor]:
        chosen = torch.randint(len(many), (count,))
        return many[chosen], answers[chosen]

    pair = [networks.trained(build(), batches) for _ in range(2)]
    return World(task or ImageClassification(), data, *pair, partial(looked_up, inputs, truth), **more)


def of_glyphs(samples: int, clutter: int = 0) -> World:
    return of_tensors(partial(glyphs, clutter=clutter), lambda: Pooling(Cells(1, 28), 3), samples)


def redundant(samples: int) -> World:
    """The best of four copies decides. A maximum can't be shared out exactly unless each cell sees only itself."""
    return of_tensors(copied_glyphs, lambda: Pooling(Cells(1, 28, True), 3, True), samples, is_redundant=True)


def timid(samples: int) -> World:
    world = of_glyphs(samples, clutter=4)
    world.model.boldness = world.another_model.boldness = 0.003
    return world


def regression(samples: int) -> World:
    return of_tensors(ledgers, lambda: Pooling(networks.items(3), 1), samples, Task(_absolute_error))


def texts(samples: int, write: Callable[[list[str]], Any] = " ".join, stop: int = 0, **aims: Any) -> World:
    """`write` makes a sample of 16 words. With `stop`, a sentence ends after every so many."""
    words = 2 + torch.randperm(len(VOCABULARY) - 2)
    vocabulary = [*VOCABULARY, "."] if stop else VOCABULARY

    def draw(count: int) -> Drawn:
        tokens, labels, truth = sentences(count, words[:9].view(3, 3), words[9:])
        if not stop:
            return tokens, labels, truth
        padded = (
            F.pad(each.view(count, -1, stop), (0, 1), value=end)
            for each, end in ((tokens, len(VOCABULARY)), (truth, 0))
        )
        tokens, truth = (each.flatten(1) for each in padded)
        return tokens, labels, truth

    def batches(count: int) -> tuple[dict[str, Tensor], Tensor]:
        tokens, labels, _ = draw(count)
        return {"input_ids": tokens.masked_fill(torch.rand(tokens.shape) < 0.1, MASK)}, labels

    splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(vocabulary)}, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, unk_token="[UNK]", mask_token="[MASK]")
    tokens, labels, truth = draw(samples)
    data = [(write([vocabulary[n] for n in row]), label) for row, label in zip(tokens, labels.tolist(), strict=True)]
    pair = [networks.trained(Pooling(Words(len(vocabulary)), 3), batches) for _ in range(2)]
    return World(TextClassification(tokenizer, **aims), data, *pair, partial(looked_up, tokens, truth))


def _absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).abs()[:, 0]


def looked_up(inputs: Tensor, truth: Tensor, one: Tensor) -> Tensor:
    return truth[(inputs == one).flatten(1).all(1).int().argmax()]


# From a number of samples to a world. The rules were designed on these.
DESIGNED_ON: dict[str, Callable[[int], World]] = {
    "conspicuous": of_glyphs,
    "clutter": partial(of_glyphs, clutter=8),
    "redundant": redundant,
    "timid": timid,
    "regression": regression,
    "texts": texts,
}
# These were first run once the rules were frozen.
HELD_OUT: dict[str, Callable[[int], World]] = {
    "hues": partial(of_tensors, hues, lambda: Pooling(Cells(3, 42), len(HUES))),
    "signals": partial(of_tensors, signals, lambda: Pooling(networks.items(2), 2)),
}
# In these, the evidence is spread unevenly over the samples, or is all there is to see.
UNEVEN: dict[str, Callable[[int], World]] = {
    "a rare class": partial(of_tensors, rare_glyphs, lambda: Pooling(Cells(1, 28, True), 3)),
    "lesion or none": partial(of_tensors, scans, lambda: Screening(Cells(1, 28, True))),
    "a single object": partial(of_tensors, single_objects, lambda: Pooling(Cells(3, 28, True), 3)),
}
