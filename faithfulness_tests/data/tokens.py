"""From a text to a model's tokens, and from those back to whole words."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import regex
import torch

from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.problems import BadInput

# Scripts that are written without spaces count by the character, and so does punctuation.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTERS = rf"[\w--[{UNSPACED}]]+"
WORD = regex.compile(rf"{LETTERS}(?:['’]{LETTERS})*|(?!\s)\X", regex.V1)
NO_LIMIT = 10**6  # a tokenizer that states no longest input gives a huge one


@dataclass(frozen=True)
class Encoded:
    inputs: Any  # as the model takes them
    words: list[str]  # each with the space after it, if it has one
    word_of_token: list[int]
    was_cut: bool


class Tokenizer:
    """One of transformers'."""

    def __init__(self, given: Any) -> None:
        if not getattr(given, "is_fast", False):
            raise BadInput(
                f"TextClassification needs a fast tokenizer of transformers, which tells where each token lies, and "
                f"not a {type(given).__name__}."
            )
        self.given, self.unknown = given, given.unk_token_id
        framing = given("")["input_ids"]
        self.special = sorted({*given.all_special_ids} - {self.unknown} | {*framing})
        self.mask = next(
            (n for n in (given.mask_token_id, given.unk_token_id, given.pad_token_id) if n is not None), None
        )

    @property
    def __fingerprint__(self) -> object:
        """Its tokens are in the data's key. The rest of its state changes as it is called."""
        return self.special, self.mask, self.unknown

    def __call__(self, text: str) -> Encoded:
        longest = self.given.model_max_length
        found = self.given(text, truncation=longest < NO_LIMIT, return_offsets_mapping=True, return_attention_mask=True)
        spans = found.pop("offset_mapping")
        was_cut = len(spans) >= longest and len(self.given(text, verbose=False)["input_ids"]) > longest
        spans = [None if token in self.special else span for token, span in zip(found["input_ids"], spans, strict=True)]
        inputs = {name: torch.tensor(found[name]) for name in dict.fromkeys(["input_ids", *found])}
        return Encoded(inputs, *_words(text, spans), was_cut)


class WordTokenizer:
    """The built-in study's: a token per word, numbered from the commonest."""

    SIZE, LONGEST = 10_000, 256
    special: tuple[int, ...] = ()
    mask = unknown = 0

    def __init__(self, texts: Iterable[str]) -> None:
        counts = Counter(word for text in texts for word in WORD.findall(text.casefold()))
        known = [word for word, count in counts.most_common(self.SIZE - 1) if count > 1]
        self.numbers = {word: number for number, word in enumerate(known, 1)}

    def __call__(self, text: str) -> Encoded:
        words = [_with_space(text, *found.span()) for found in WORD.finditer(text)]
        tokens = [self.numbers.get(word.strip().casefold(), self.mask) for word in words[: self.LONGEST]]
        return Encoded(torch.tensor(tokens), words[: self.LONGEST], list(range(len(tokens))), len(words) > self.LONGEST)


def _words(text: str, tokens: list[tuple[int, int] | None]) -> tuple[list[str], list[int]]:
    """A token that spans several words joins them, and one that is only a space goes with the word after it."""
    spans = [found.span() for found in WORD.finditer(text)]
    starts, ends = [start for start, _ in spans], [end for _, end in spans]
    joined: list[list[int]] = []  # the first and last of each feature's words
    word_of_token = []
    for token in tokens:
        if token is not None and spans:
            first = min(bisect_right(ends, token[0]), len(spans) - 1)
            last = max(bisect_right(starts, token[1] - 1) - 1, first)
            if joined and first <= joined[-1][1]:
                joined[-1][1] = max(joined[-1][1], last)
            else:
                joined.append([first, last])
        word_of_token.append(len(joined) - 1 if token is not None and spans else KEPT)
    return [_with_space(text, starts[first], ends[last]) for first, last in joined], word_of_token


def _with_space(text: str, start: int, end: int) -> str:
    return text[start:end] + (" " if text[end : end + 1].isspace() else "")
