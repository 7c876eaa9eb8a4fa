"""The whole words of a text."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import each_tensor
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.data.texts import TextSamples
from faithfulness_tests.features.features import BlindMap, Cut
from faithfulness_tests.features.items import Items


def length(cut: Cut) -> Tensor:
    return cut.spread(np.array([len(word.strip()) for word in _texts(cut).encoded(cut.index).words]))


def rarity(cut: Cut) -> Tensor:
    """Vocabularies are numbered from the commonest, so a word is as rare as its highest token."""
    ranks = np.zeros(cut.count)
    for token, word in zip(cut.values.tolist(), cut.ids.tolist(), strict=True):
        if word != KEPT:
            ranks[word] = max(ranks[word], 2**31 if token == _texts(cut).unknown_token else token)
    return cut.spread(ranks)


class Words(Items):
    removals = ("mask", "drop")
    blind_maps: Mapping[str, BlindMap] = {"word rarity": rarity, "word length": length}
    are_alike = False

    def ids(self, cut: Cut) -> Tensor:
        if cut.index is None:  # tokens that aren't a text of the data have no words
            return super().ids(cut)
        return torch.tensor(_texts(cut).encoded(cut.index).word_of_token)

    def without(self, cut: Cut, places: list[Tensor], how: str) -> list[Any]:
        if how == "mask" and (mask := _texts(cut).mask_token) is not None:
            return [self.with_values(cut.inputs, cut.values.masked_fill(each, mask)) for each in places]
        return [each_tensor(lambda values, kept=~each: values[kept][None], cut.inputs) for each in places]  # type: ignore[misc]


def _texts(cut: Cut) -> TextSamples:
    return cast(TextSamples, cut.samples)
