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
    """Says how many tokens a model takes.

    Where the positions' table has an entry for padding, as RoBERTa's does, they are counted from after that.
    """
    config = getattr(model, "config", None)
    places = getattr(getattr(config, "text_config", config), "max_position_embeddings", None) or 0
    if places <= 0:
        return 10 * NO_LIMIT
    tables = [module for name, module in model.named_modules() if name.endswith("position_embeddings")]
    paddings = [getattr(table, "padding_idx", None) for table in tables]
    first_position = max((index + 1 for index in paddings if index is not None), default=0)
    return places - first_position


@lru_cache(maxsize=4096)
def sentence_starts(text: str) -> list[int]:
    from sentencex import get_sentence_boundaries  # its English rules also know other scripts' full stops

    return [boundary["start_index"] for boundary in get_sentence_boundaries("en", text)]


class Tokenizer:
    """Wraps a tokenizer of transformers, and tells which word each token belongs to."""

    def __init__(self, given: Any) -> None:
        require_fast(given)
        self.given = given
        self.unknown = given.unk_token_id
        framing = given("")["input_ids"]
        special = set(given.all_special_ids) - {self.unknown}
        self.special = sorted(special | set(framing))
        possible_masks = (given.mask_token_id, given.unk_token_id, given.pad_token_id)
        self.mask = next((token for token in possible_masks if token is not None), None)

    @property
    def instead_of_a_mask(self) -> str:
        """Says what happens to a removed word if there is no mask token. It is empty if there is one."""
        if self.mask is None:
            return "is dropped from the text, and methods with a baseline start from embeddings of zero"
        token = self.given.convert_ids_to_tokens(self.mask)
        return "" if self.given.mask_token_id is not None else f"becomes the token {token}"

    @property
    def __fingerprint__(self) -> object:
        """Its tokens are in the data's key. The rest of its state changes as it is called."""
        return self.special, self.mask, self.unknown

    def __call__(self, *texts: str) -> Encoded:
        longest = self.given.model_max_length
        encoding = self.given(
            *texts, truncation=longest < NO_LIMIT, return_offsets_mapping=True, return_attention_mask=True
        )
        spans = encoding.pop("offset_mapping")
        tokens = encoding["input_ids"]
        was_cut = len(spans) >= longest and len(self.given(*texts, verbose=False)["input_ids"]) > longest
        # A token's side is the number of its text. A special token has none.
        sides = [
            None if token in self.special else side for token, side in zip(tokens, encoding.sequence_ids(), strict=True)
        ]
        words: list[str] = []
        starts: list[tuple[int, int]] = []
        word_of_token = [KEPT] * len(tokens)
        for side, text in enumerate(texts):
            token_spans = [span if token_side == side else None for span, token_side in zip(spans, sides, strict=True)]
            word_spans, word_numbers = _words(text, token_spans)
            for position, number in enumerate(word_numbers):
                if number != KEPT:
                    word_of_token[position] = len(words) + number
            words += [_with_space(text, *span) for span in word_spans]
            starts += [(side, start) for start, _ in word_spans]
        names = dict.fromkeys(["input_ids", *encoding])
        inputs = {name: torch.tensor(encoding[name]) for name in names}
        return Encoded(inputs, words, word_of_token, was_cut, texts, starts)


class WordTokenizer:
    """The built-in study's tokenizer gives each word one token, numbered from the commonest."""

    SIZE = 10_000  # of the vocabulary
    LONGEST = 256  # words in a sample
    special: tuple[int, ...] = ()
    mask = 0
    unknown = 0
    instead_of_a_mask = ""

    def __init__(self, texts: Iterable[str]) -> None:
        counts = Counter(word for text in texts for word in WORD.findall(text.casefold()))
        known = [word for word, count in counts.most_common(self.SIZE - 1) if count > 1]
        self.numbers = {word: number for number, word in enumerate(known, 1)}

    def __call__(self, *texts: str) -> Encoded:
        spans: list[tuple[int, int, int]] = []
        for side, text in enumerate(texts):
            spans += [(side, word.start(), word.end()) for word in WORD.finditer(text)]
        was_cut = len(spans) > self.LONGEST
        spans = spans[: self.LONGEST]
        words = [_with_space(texts[side], start, end) for side, start, end in spans]
        tokens = [self.numbers.get(word.strip().casefold(), self.mask) for word in words]
        starts = [(side, start) for side, start, _ in spans]
        word_of_token = list(range(len(words)))
        return Encoded(torch.tensor(tokens), words, word_of_token, was_cut, texts, starts)


def _words(text: str, tokens: list[tuple[int, int] | None]) -> tuple[list[tuple[int, int]], list[int]]:
    """Returns each word's span, and each token's word.

    A token that spans several words joins them, and one that is only a space goes with the word after it.
    """
    spans = [word.span() for word in WORD.finditer(text)]
    starts = [start for start, _ in spans]
    ends = [end for _, end in spans]
    joined: list[list[int]] = []  # the first and last of each feature's words
    word_of_token = []
    for token in tokens:
        if token is None or not spans:
            word_of_token.append(KEPT)
            continue
        token_start, token_end = token
        first = min(bisect_right(ends, token_start), len(spans) - 1)
        last = max(bisect_right(starts, token_end - 1) - 1, first)
        if joined and first <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], last)
        else:
            joined.append([first, last])
        word_of_token.append(len(joined) - 1)
    return [(starts[first], ends[last]) for first, last in joined], word_of_token


def _with_space(text: str, start: int, end: int) -> str:
    return text[start:end] + (" " if text[end : end + 1].isspace() else "")
