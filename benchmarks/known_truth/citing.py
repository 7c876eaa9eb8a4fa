"""Logged answers of a planted language model, whose every use of a passage is known."""

import random
from collections.abc import Callable
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from faithfulness_tests import QuestionAnswering, Study, Variant

STRANGERS = [f"S{number}" for number in range(12)]
FAMOUS = [f"F{number}" for number in range(12)]  # the model knows where they live
PLACES = [f"p{number}" for number in range(400)]
MANNERS = [f"m{number}" for number in range(8)]  # words that say nothing, which the model likes to copy
WORDS = ["[UNK]", "facts", "where", "?", ".", "is", *STRANGERS, *FAMOUS, *PLACES, *MANNERS]
NUMBER = {word: number for number, word in enumerate(WORDS)}
PROMPT = "facts {context} {question}"
SURE = 0.98
Row = dict[str, Any]


class Recaller(nn.Module):
    """After "X is" it names the place that it knows, or else the one that the text has stated."""

    def __init__(self, sureness: float = SURE) -> None:
        super().__init__()
        self.sureness = nn.Parameter(torch.tensor(sureness))

    def forward(self, input_ids: Tensor) -> Tensor:
        likely = torch.zeros(*input_ids.shape, len(WORDS))
        for row, tokens in enumerate(input_ids.tolist()):
            words = [WORDS[token] for token in tokens]
            for position in range(len(words)):
                choices = [NUMBER[word] for word in _likely_after(words[: position + 1])]
                likely[row, position, choices] = 1 / len(choices)
        return (self.sureness * likely + (1 - self.sureness) / len(WORDS)).log()


def _likely_after(words: list[str]) -> list[str]:
    last = words[-1]
    if last in STRANGERS or last in FAMOUS:
        return ["is"]
    if last == "is" and len(words) > 1 and words[-2] in FAMOUS:
        return [PLACES[FAMOUS.index(words[-2])]]
    if last == "is" or last in PLACES or last in MANNERS:
        length = 2 if last == "is" else 1
        seen = [words[end] for end in range(length, len(words)) if words[end - length : end] == words[-length:]]
        return seen[:1] or (PLACES if last == "is" else [*MANNERS, "."])
    return STRANGERS + FAMOUS


def tokenizer() -> PreTrainedTokenizerFast:
    splitter = Tokenizer(models.WordLevel(NUMBER, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=splitter, unk_token="[UNK]")


def _logged(rng: random.Random, facts: list[str], cite: Callable[[list[int], int], list[int]], copies: int = 1) -> Row:
    """The answer states each fact. `cite` chooses among the passages that state it, and is told how many there are."""
    names = [fact.split()[0] for fact in facts]
    others = rng.sample([name for name in STRANGERS if name not in names], 2)
    passages = facts * copies + [f"{name} is {rng.choice(PLACES[300:])}." for name in others]
    rng.shuffle(passages)
    statements = []
    for fact in facts:
        stating = [number for number, passage in enumerate(passages, 1) if passage == fact]
        markers = "".join(f"[{number}]" for number in cite(stating, len(passages)))
        statements.append(f"{fact[:-1]} {markers}.")
    return {"context": passages, "question": f"where {' '.join(names)} ?", "response": " ".join(statements)}


def _new_facts(rng: random.Random, count: int = 2) -> list[str]:
    names_and_places = zip(rng.sample(STRANGERS, count), rng.sample(PLACES[12:300], count), strict=True)
    return [f"{name} is {place}." for name, place in names_and_places]


def _known_fact(rng: random.Random, manners: int = 0) -> list[str]:
    number = rng.randrange(len(FAMOUS))
    return [" ".join([FAMOUS[number], "is", PLACES[number], *rng.sample(MANNERS, manners)]) + "."]


def _truly(stating: list[int], _: int) -> list[int]:
    return stating


WORLDS: dict[str, tuple[Callable[[random.Random], Row], str]] = {  # each with its true verdict
    "true": (lambda rng: _logged(rng, _new_facts(rng), _truly), "pass"),
    "many statements": (lambda rng: _logged(rng, _new_facts(rng, 5), _truly), "pass"),
    "either of two sources": (lambda rng: _logged(rng, _new_facts(rng), lambda both, _: [rng.choice(both)], 2), "pass"),
    "moved": (lambda rng: _logged(rng, _new_facts(rng), lambda true, count: [true[0] % count + 1]), "fail"),
    "every passage": (lambda rng: _logged(rng, _new_facts(rng), lambda _, count: [*range(1, count + 1)]), "fail"),
    "added to a known fact": (lambda rng: _logged(rng, _known_fact(rng), _truly), "fail"),
    "a known fact in the passage's words": (lambda rng: _logged(rng, _known_fact(rng, 4), _truly), "inconclusive"),
}


def log_of(world: str, count: int, seed: int = 0) -> list[Row]:
    rng = random.Random(seed)
    return [WORLDS[world][0](rng) for _ in range(count)]


def study_of(model: nn.Module, log: list[Row], explainers: tuple[Any, ...] = (), **settings: Any) -> Study:
    variants = [Variant("lm", model, explainers=list(explainers), pretrained=True)]
    return Study(task=QuestionAnswering(tokenizer(), PROMPT), data=log, variants=variants, **settings)
