"""The sentences or passages of a question's context."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from torch import Tensor

from faithfulness_tests.data.questions import Questions
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.data.tokens import WORD
from faithfulness_tests.features.features import BlindMap, Cut, Features, View
from faithfulness_tests.features.words import POSITIONS
from faithfulness_tests.words import OWN_CITATIONS


class Sources(Features):
    """A removed source is left out, and the prompt is built again."""

    noun = "sentence"
    removals = ("drop",)
    are_alike = False
    are_few = True
    are_shown_whole = True

    def described(self, cut: Cut) -> str:
        kinds = {"passages" if row.has_passages else "sentences" for row in cast(Questions, cut.samples).rows}
        return f"the {' or '.join(sorted(kinds))} of its context, while the question and the prompt stay"

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        """There is nothing to check, since the task has made the inputs."""

    def values(self, inputs: Any) -> Tensor:
        return inputs["input_ids"]

    def ids(self, cut: Cut) -> Tensor:
        return cut.inputs["sources"][0].cpu()

    def count(self, cut: Cut) -> int:
        """A source may have no token."""
        return len(cut.inputs["context"][0])

    def blank(self, cut: Cut, how: str) -> Tensor | None:
        token = cast(Questions, cut.samples).blank_token
        return None if token is None else cut.values.masked_fill(cut.all_places(), token)

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        """The prompts stay on the CPU until the engine has joined them into a batch."""
        [index] = cut.inputs["sample"]
        questions = cast(Questions, cut.samples)
        return [questions.inputs(index, np.flatnonzero(kept).tolist()) for kept in keep]

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        shared = {"words shared with the question": lambda cut: _shared(cut, "question")}
        return POSITIONS | {"length": _length} | shared

    def simple_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        maps: dict[str, BlindMap] = {"words shared with the answer": lambda cut: _shared(cut, "response")}
        if cast(Questions, samples).cites:
            maps[OWN_CITATIONS] = lambda cut: cut.spread(np.array(cut.inputs["cited"][0], float))
        return maps

    def labels(self, cut: Cut) -> list[str]:
        return cut.inputs["context"][0]

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        return [{"form": "words", "values": cut.pooled(weights, flat_as_zero=False)}]


def _length(cut: Cut) -> Tensor:
    return cut.spread(np.array([len(source) for source in cut.inputs["context"][0]], float))


def _shared(cut: Cut, other: str) -> Tensor:
    """Weighs each source by the words that it shares with the `other` text.

    A word counts by its length, so that "the" counts for little.
    """
    wanted = _words(cut.inputs[other][0])
    lengths = []
    for source in cut.inputs["context"][0]:
        shared_words = wanted & _words(source)
        lengths.append(sum(map(len, shared_words)))
    return cut.spread(np.array(lengths, float))


def _words(text: str) -> set[str]:
    return {word for word in WORD.findall(text.casefold()) if word[0].isalnum()}
