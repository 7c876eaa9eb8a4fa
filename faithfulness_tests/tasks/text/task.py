"""Text classification as a task: tokens in, a logit per class out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.datasets import DatasetSamples
from faithfulness_tests.data.inputs import describe, each_tensor, main_input, with_main_input
from faithfulness_tests.data.labelled import Labelled, groups_of, labels_of
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.data.source import Source
from faithfulness_tests.data.tables import read_table
from faithfulness_tests.features.features import KEPT, Features
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import key_of
from faithfulness_tests.tasks.classification import Classification
from faithfulness_tests.tasks.task import BlindMap
from faithfulness_tests.tasks.text.tokens import Encoded, Tokenizer, WordTokenizer

REMEMBERED = 2**14  # texts whose tokens are kept between epochs


@dataclass(eq=False, kw_only=True)
class TextSamples(DatasetSamples):
    encode: Callable[[str], Encoded]
    mask_token: int | None
    unknown_token: int | None

    def encoded(self, index: int) -> Encoded:
        return self.encode(self.read.data[int(index)][0])

    def words(self, index: int) -> list[str] | None:
        return self.encoded(index).words

    def blank_tokens(self, inputs: Any) -> Tensor | None:
        special = self.special_places(inputs)
        return (
            None if self.mask_token is None or special is None else main_input(inputs).where(special, self.mask_token)
        )


class TextClassification(Classification):
    """`tokenizer` is one of transformers'. The model is given what it returns, by name."""

    words = replace(
        Classification.words,
        task="text classification",
        sample="text",
        step="token",
        feature="word",
        about="Each model names the class of a text. Its error is one minus the probability it gives the true class.",
    )
    removals = ("mask", "drop")

    def __init__(self, tokenizer: Any, *, groups: Sequence[Any] | None = None, classes: Sequence[str] = ()) -> None:
        super().__init__(groups, classes)
        self.tokenizer = tokenizer if isinstance(tokenizer, WordTokenizer) else Tokenizer(tokenizer)
        self.encode = lru_cache(REMEMBERED)(self.tokenizer)

    def refresh(self) -> None:
        super().refresh()
        if isinstance(self.tokenizer, Tokenizer):
            self.tokenizer = Tokenizer(self.tokenizer.given)
        self.encode = lru_cache(REMEMBERED)(self.tokenizer)

    def read(self, path: Path) -> Labelled:
        return read_texts(path, self.classes)

    def open(self, source: Source) -> Samples:
        found: dict[str, Any] = vars(super().open(source)) | {"special_tokens": self.tokenizer.special}
        samples = TextSamples(
            **found, encode=self.encode, mask_token=self.tokenizer.mask, unknown_token=self.tokenizer.unknown
        )
        read = np.flatnonzero(samples.sizes >= 0).tolist()
        encoded = [samples.encoded(index) for index in read]
        samples.recipe = {
            "special_tokens": repr((self.tokenizer.mask, self.tokenizer.unknown, self.tokenizer.special)),
            "words": key_of({"words": [[each.words, each.word_of_token] for each in encoded]}),
        }
        if cut := sum(each.was_cut for each in encoded):
            samples.notes = [f"{cut:,} of {len(read):,} texts are longer than the model takes, and are cut at the end."]
        return samples

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        if not isinstance(inputs, str):
            raise BadInput(f"its input is {describe(inputs)}, not a text")
        if not (encoded := self.encode(inputs)).words:
            raise BadInput(f"its text {inputs!r} has no words")
        return super().prepare(encoded.inputs, target)

    def features(self, samples: Any, index: int | None, inputs: Any, axis: int | None) -> Features:
        if index is None:  # tokens that aren't a text of the data have no words
            return super().features(samples, index, inputs, axis)
        return Features("words", torch.tensor(samples.encoded(index).word_of_token))

    def blind_maps(self, features: Features) -> dict[str, BlindMap | None]:
        return {"word rarity": _rarity, "word length": _length}

    def without(self, samples: Samples, inputs: Any, features: Features, places: list[Tensor], how: str) -> list[Any]:
        tokens = main_input(inputs)
        places = [each.to(tokens.device) for each in places]
        if how == "mask" and self.tokenizer.mask is not None:
            return [with_main_input(inputs, tokens.masked_fill(each, self.tokenizer.mask)) for each in places]
        return [each_tensor(lambda values, kept=~each: values[:, kept], inputs) for each in places]  # type: ignore[misc]


def read_texts(path: Path, classes: Sequence[str] = ()) -> Labelled:
    table = read_table(path, ["text"], ["label"])
    labels, classes = labels_of(path, table, classes)
    texts, names = [row["text"] for row in table.rows], [origin.rpartition(", ")[2] for origin in table.origins]
    return Labelled(path.name, texts, str, labels, classes, table.origins, groups_of(table), names)


def _length(samples: Any, index: int, tokens: Tensor) -> Tensor:
    return _per_token(samples.encoded(index), [len(word.strip()) for word in samples.encoded(index).words])


def _rarity(samples: Any, index: int, tokens: Tensor) -> Tensor:
    """Vocabularies are numbered from the commonest, so a word is as rare as its highest token."""
    encoded = samples.encoded(index)
    ranks = np.zeros(len(encoded.words))
    for token, word in zip(tokens.tolist(), encoded.word_of_token, strict=True):
        if word != KEPT:
            ranks[word] = max(ranks[word], 2**31 if token == samples.unknown_token else token)
    return _per_token(encoded, ranks.tolist())


def _per_token(encoded: Encoded, of_words: Sequence[float]) -> Tensor:
    """Each word's value, shared among its tokens."""
    words = torch.tensor(encoded.word_of_token)
    pieces = words[words != KEPT].bincount()
    return (torch.tensor(of_words, dtype=torch.float64) / pieces)[words]
