"""The whole words or the sentences of a text, or of a pair of texts."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import each_tensor, repeated
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.data.texts import SECOND, TextSamples
from faithfulness_tests.data.tokens import WORD, Encoded, sentence_starts
from faithfulness_tests.features.features import BlindMap, Cut, View
from faithfulness_tests.features.items import Items
from faithfulness_tests.problems import BadInput

TEXTS = ("text", SECOND)
POSITIONS: dict[str, BlindMap] = {
    "position from the start": lambda cut: cut.spread(-np.arange(cut.count, dtype=float)),
    "position from the end": lambda cut: cut.spread(np.arange(cut.count, dtype=float)),
}


class Words(Items):
    noun = "word"
    removals = ("mask", "drop")
    are_alike = False
    are_shown_whole = True
    units: tuple[str | None, ...] = ("word", "word")  # of each text of a pair. None holds it fixed

    def __init__(self) -> None:
        super().__init__()

    def described(self, cut: Cut) -> str:
        units = self.units[: len(encoded_of(cut).texts)]
        if len(set(units)) == 1:
            return f"{units[0]}s, of both texts" if len(units) > 1 else f"{units[0]}s"
        named = list(zip(("first", "second"), units, strict=True))
        cut_texts = " and ".join(f"the {unit}s of its {which} text" for which, unit in named if unit)
        fixed_texts = "".join(f", while its {which} text stays" for which, unit in named if not unit)
        return cut_texts + fixed_texts

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        if not isinstance(samples, TextSamples):
            kind = type(self).__name__
            raise BadInput(f"{kind}() needs a tokenizer. Write TextClassification(tokenizer, features={kind}()).")
        if len(samples.encoded(index).texts) == 1 and len(set(self.units)) > 1:
            raise BadInput("`features` names the texts of a pair, but a sample is one text. Write features=Words().")

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        maps: dict[str, BlindMap] = {"word rarity": _rarity, f"{self.noun} length": _length}
        maps |= POSITIONS
        first_read = int(np.argmax(samples.sizes >= 0))
        texts = cast(TextSamples, samples).encoded(first_read).texts
        if len(texts) > 1:
            maps["words that both texts share"] = _shared
        return maps

    def ids(self, cut: Cut) -> Tensor:
        if cut.index is None:  # tokens that aren't a text of the data have no words
            return super().ids(cut)
        feature_of_word = np.append(features_of_words(cut), KEPT)  # KEPT reads the last
        return torch.from_numpy(feature_of_word[encoded_of(cut).word_of_token])

    def blank(self, cut: Cut, how: str) -> Tensor | None:
        mask = cast(TextSamples, cut.samples).mask_token
        return None if mask is None else cut.values.masked_fill(cut.all_places(), mask)

    def other_removal(self, samples: Samples, how: str) -> str | None:
        if cast(TextSamples, samples).mask_token is None:
            return None
        return "mask" if how == "drop" else "drop"

    def can_be_emptied(self, samples: Samples, how: str) -> bool:
        return how == "mask" and cast(TextSamples, samples).mask_token is not None

    def blanking(self, cut: Cut) -> str | None:
        return None if (cut.ids == KEPT).any() else "mask"

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        gone = cut.places(~keep)
        mask_token = cast(TextSamples, cut.samples).mask_token
        if how == "mask" and mask_token is not None:
            return [self.with_values(repeated(cut.inputs, len(keep)), cut.values.masked_fill(gone, mask_token))]
        return [each_tensor(partial(_only, ~tokens), cut.inputs) for tokens in gone]

    def names(self, cut: Cut) -> list[str]:
        if "sentence" in self.units:
            return []
        words_and_features = zip(encoded_of(cut).words, features_of_words(cut), strict=True)
        return [word.strip().casefold() for word, feature in words_and_features if feature != KEPT]

    def labels(self, cut: Cut) -> list[str]:
        labels = [""] * cut.count
        for word, feature in zip(encoded_of(cut).words, features_of_words(cut), strict=True):
            if feature != KEPT:
                labels[feature] += word
        return [label.strip() for label in labels]

    def named(self, cut: Cut, names: Collection[str]) -> np.ndarray:
        """A name may be of several words, in any case."""
        words = [word.strip().casefold() for word in encoded_of(cut).words]
        is_named = np.zeros(len(words), dtype=bool)
        for name in names:
            wanted = WORD.findall(name.casefold())
            for start in range(len(words)):
                if words[start : start + len(wanted)] == wanted:
                    is_named[start : start + len(wanted)] = True
        return np.isin(np.arange(cut.count), features_of_words(cut)[is_named])

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        """Each word has its feature's weight."""
        feature_weights = np.append(cut.pooled(weights, flat_as_zero=False), 0.0)  # KEPT reads the last
        word_weights = feature_weights[features_of_words(cut)]
        words_in_first_text = sum(side == 0 for side, _ in encoded_of(cut).starts)
        return [{"form": "words", "values": word_weights, "second": words_in_first_text}]


class Sentences(Words):
    noun = "sentence"
    units = ("sentence", "sentence")


def of_texts(given: Any) -> Words:
    """Reads a text task's `features`. A dict or a tuple names the texts of a pair."""
    if isinstance(given, Words):
        return given
    parts = given
    if isinstance(given, tuple | list) and len(given) < 3:
        parts = dict(zip(TEXTS, given, strict=False))
    named = [part for part in parts.values() if part is not None] if isinstance(parts, Mapping) else []
    if not named or not set(parts) <= set(TEXTS) or not all(isinstance(part, Words) for part in named):
        raise BadInput(
            f"A text task's `features` is {given!r}. Write Words() or Sentences(). To hold one text of a pair fixed, "
            f'name the other, as in {{"{SECOND}": Words()}}.'
        )
    features = type(named[-1])()
    features.units = tuple(parts[name].noun if parts.get(name) else None for name in TEXTS)
    return features


def _only(kept: Tensor, tokens: Tensor) -> Tensor:
    return tokens[:, kept]


def encoded_of(cut: Cut) -> Encoded:
    return cast(TextSamples, cut.samples).encoded(cut.index)


def features_of_words(cut: Cut) -> np.ndarray:
    """Returns each word's feature, or KEPT."""
    encoded = encoded_of(cut)
    units = cast(Words, cut.features).units
    numbers: dict[tuple[int, int], int] = {}
    features = np.full(len(encoded.words), KEPT)
    for word, (side, start) in enumerate(encoded.starts):
        if units[side]:
            place = bisect_right(sentence_starts(encoded.texts[side]), start) if units[side] == "sentence" else word
            features[word] = numbers.setdefault((side, place), len(numbers))
    return features


def _summed(cut: Cut, of_words: Any) -> np.ndarray:
    """Adds up a number per word into one per feature."""
    features = features_of_words(cut)
    in_a_feature = features != KEPT
    return np.bincount(features[in_a_feature], np.array(of_words, dtype=float)[in_a_feature])


def _length(cut: Cut) -> Tensor:
    return cut.spread(_summed(cut, [len(word.strip()) for word in encoded_of(cut).words]))


def _rarity(cut: Cut) -> Tensor:
    """Vocabularies are numbered from the commonest, so a feature is as rare as its highest token."""
    ranks = np.zeros(cut.count)
    unknown = cast(TextSamples, cut.samples).unknown_token
    for token, feature in zip(cut.values.tolist(), cut.ids.tolist(), strict=True):
        if feature != KEPT:
            ranks[feature] = max(ranks[feature], 2**31 if token == unknown else token)
    return cut.spread(ranks)


def _shared(cut: Cut) -> Tensor:
    """Weighs the words that both texts share. A word counts by its length, so that "the" counts for little."""
    encoded = encoded_of(cut)
    words = [(side, word.strip().casefold()) for (side, _), word in zip(encoded.starts, encoded.words, strict=True)]
    known = set(words)
    lengths = []
    for side, word in words:
        is_shared = word.isalnum() and (1 - side, word) in known
        lengths.append(len(word) if is_shared else 0)
    return cut.spread(_summed(cut, lengths))
