"""From spans of characters to the words that they mark."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.data.tokens import WORD
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.words import Words, encoded_of, features_of_words
from faithfulness_tests.problems import BadInput

MOST_STRIPPED = 3  # spaces before a text, which reading a table drops


def features_within(cut: Cut, spans: Sequence[Sequence[float]], subject: str) -> np.ndarray:
    """Mark the features that a span touches. In a pair, the spans are of the first text that is cut."""
    encoded = encoded_of(cut)
    side = next(number for number, unit in enumerate(cast(Words, cut.features).units) if unit)
    aligned = _aligned(encoded.texts[side], np.array(spans), subject)
    chosen = np.zeros(cut.count, dtype=bool)
    for word, (its_side, start), feature in zip(encoded.words, encoded.starts, features_of_words(cut), strict=True):
        touches = (aligned[:, 0] < start + len(word.rstrip())) & (aligned[:, 1] > start)
        if its_side == side and feature != KEPT and touches.any():
            chosen[feature] = True
    return chosen


def _aligned(text: str, spans: np.ndarray, subject: str) -> np.ndarray:
    """Spans that cut through words were counted in tokens or bytes, or from 1, and would mark the wrong words."""
    is_within_a_word = np.zeros(len(text) + 1, dtype=bool)
    for word in WORD.finditer(text):
        is_within_a_word[word.start() + 1 : word.end()] = True
    for apostrophe in (position for position, letter in enumerate(text) if letter in "'’"):
        is_within_a_word[apostrophe] = False
    for stripped in range(MOST_STRIPPED + 1):
        shifted = (spans - stripped).clip(0).astype(int)
        fits = (shifted[:, 0] < shifted[:, 1]).all() and shifted.max() <= len(text)
        if fits and not is_within_a_word[shifted].any():
            return shifted
    pieces = [text[max(int(start), 0) : int(end)] for start, end in spans]
    raise BadInput(
        f"{subject} has the spans {spans.astype(int).tolist()}, which give {pieces} of a text of {len(text)} "
        "characters. Each must hold whole words. Count characters from 0, and end just past the last."
    )
