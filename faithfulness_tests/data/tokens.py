"""From a text to a model's tokens, and from those back to whole words."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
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
    texts: tuple[str, ...]  # one, or a pair
    starts: list[tuple[int, int]]  # of each word: in which text, and where in that


def require_fast(tokenizer: Any) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise BadInput(
            f"The task needs a fast tokenizer of transformers, which tells where each token lies, and not a "
            f"{type(tokenizer).__name__}."
        )


def longest_input(model: torch.nn.Module) -> int:
    """Where the positions' table has an entry for padding, as RoBERTa's does, they are counted from after that."""
    if (places := getattr(getattr(model, "config", None), "max_position_embeddings", None) or 0) <= 0:
        return 10 * NO_LIMIT
    tables = [each for name, each in model.named_modules() if name.endswith("position_embeddings")]
    paddings = [getattr(each, "padding_idx", None) for each in tables]
    return places - max((index + 1 for index in paddings if index is not None), default=0)


@lru_cache(maxsize=4096)
def sentence_starts(text: str) -> list[int]:
    from sentencex import get_sentence_boundaries  # its English rules also know other scripts' full stops

    return [found["start_index"] for found in get_sentence_boundaries("en", text)]


class Tokenizer:
    """One of transformers'."""

    def __init__(self, given: Any) -> None:
        require_fast(given)
        self.given, self.unknown = given, given.unk_token_id
        framing = given("")["input_ids"]
        self.special = sorted({*given.all_special_ids} - {self.unknown} | {*framing})
        self.mask = next(
            (n for n in (given.mask_token_id, given.unk_token_id, given.pad_token_id) if n is not None), None
        )

    @property
    def instead_of_a_mask(self) -> str:
        """What happens to a removed word, if there is no mask token."""
        if self.mask is None:
            return "is dropped from the text, and methods with a baseline start from embeddings of zero"
        token = self.given.convert_ids_to_tokens(self.mask)
        return "" if self.given.mask_token_id is not None else f"becomes the token {token}"

    @property
    def __fingerprint__(self) -> object:
        """Its tokens are in the data's key. The rest of its state changes as it is called."""
        return self.special, self.mask, self.unknown

    def __call__(self, *texts: str) -> Encoded:
        longest, wanted = self.given.model_max_length, {"return_offsets_mapping": True, "return_attention_mask": True}
        found = self.given(*texts, truncation=longest < NO_LIMIT, **wanted)
        spans, tokens = found.pop("offset_mapping"), found["input_ids"]
        was_cut = len(spans) >= longest and len(self.given(*texts, verbose=False)["input_ids"]) > longest
        sides = [None if token in self.special else k for token, k in zip(tokens, found.sequence_ids(), strict=True)]
        words, starts, word_of_token = list[str](), list[tuple[int, int]](), [KEPT] * len(tokens)
        for side, text in enumerate(texts):
            own, numbers = _words(text, [span if k == side else None for span, k in zip(spans, sides, strict=True)])
            word_of_token = [
                old if k == KEPT else len(words) + k for old, k in zip(word_of_token, numbers, strict=True)
            ]
            words += [_with_space(text, *span) for span in own]
            starts += [(side, start) for start, _ in own]
        inputs = {name: torch.tensor(found[name]) for name in dict.fromkeys(["input_ids", *found])}
        return Encoded(inputs, words, word_of_token, was_cut, texts, starts)


class WordTokenizer:
    """The built-in study's: a token per word, numbered from the commonest."""

    SIZE, LONGEST = 10_000, 256
    special: tuple[int, ...] = ()
    mask = unknown = 0
    instead_of_a_mask = ""

    def __init__(self, texts: Iterable[str]) -> None:
        counts = Counter(word for text in texts for word in WORD.findall(text.casefold()))
        known = [word for word, count in counts.most_common(self.SIZE - 1) if count > 1]
        self.numbers = {word: number for number, word in enumerate(known, 1)}

    def __call__(self, *texts: str) -> Encoded:
        found = [(side, word.span()) for side, text in enumerate(texts) for word in WORD.finditer(text)]
        words = [_with_space(texts[side], *span) for side, span in found[: self.LONGEST]]
        tokens = [self.numbers.get(word.strip().casefold(), self.mask) for word in words]
        starts = [(side, start) for side, (start, _) in found[: self.LONGEST]]
        return Encoded(torch.tensor(tokens), words, list(range(len(words))), len(found) > self.LONGEST, texts, starts)


def _words(text: str, tokens: list[tuple[int, int] | None]) -> tuple[list[tuple[int, int]], list[int]]:
    """Each word's span, and each token's word.

    A token that spans several words joins them, and one that is only a space goes with the word after it.
    """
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
    return [(starts[first], ends[last]) for first, last in joined], word_of_token


def _with_space(text: str, start: int, end: int) -> str:
    return text[start:end] + (" " if text[end : end + 1].isspace() else "")
