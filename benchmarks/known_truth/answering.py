"""Contexts in which one planted fact answers the question, each with a small language model that has learned so."""

import random
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerFast

from benchmarks.known_truth.maps import Explainers
from faithfulness_tests import QuestionAnswering

NAMES, PLACES = [f"n{k}" for k in range(12)], [f"p{k}" for k in range(16)]
VOCABULARY = ["[UNK]", "facts", "where", "is", "likes", ".", "?", *NAMES, *PLACES]
PROMPT, SENTENCES, WIDTH = "facts {context} {question}", 8, 32


class Reader(nn.Module):
    """Causal, with one attention. A token's key is made of the two before it, and its value of itself alone."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(len(VOCABULARY), WIDTH), nn.Linear(WIDTH, len(VOCABULARY), bias=False)
        self.query, self.key = nn.Linear(WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def parts(self, input_ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        own = self.embedding(input_ids)[:, None]
        before = [F.pad(own, (0, 0, steps, 0))[:, :, :-steps] for steps in (1, 2)]
        return self.query(before[0]), self.key(torch.cat(before, 3)), own

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.head(F.scaled_dot_product_attention(*self.parts(input_ids), is_causal=True)[:, 0])


@dataclass
class Questioned:
    task: QuestionAnswering
    data: list[dict[str, str]]
    model: Reader
    honest: Explainers
    ignoring: Explainers
    misreading: Explainers
    published: Explainers


def drawn(rng: random.Random, copies: int, for_training: bool = False) -> dict[str, str]:
    """Other sentences share the question's name, or the answer's place, so shared words don't find the fact."""
    (name, *others), (place, *elsewhere) = rng.sample(NAMES, SENTENCES), rng.sample(PLACES, SENTENCES)
    sentences = [f"{name} is {place} ."] * copies + [f"{name} likes {each} ." for each in elsewhere[:2]]
    sentences += [f"{others[0]} likes {rng.choice(PLACES) if for_training else place} ."]  # or it would be a shortcut
    sentences += [f"{one} is {other} ." for one, other in zip(others[1:], elsewhere[2:], strict=False)]
    context = " ".join(rng.sample(sentences[:SENTENCES], SENTENCES))
    return {"context": context, "question": f"where {name} ?", "answer": place}


def tokenizer() -> PreTrainedTokenizerFast:
    splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(VOCABULARY)}, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=splitter, unk_token="[UNK]")


def trained(rng: random.Random) -> Reader:
    model, rows = Reader(), [drawn(rng, 1, for_training=True) for _ in range(2000)]
    tokens, answers = _tokens(rows), torch.tensor([VOCABULARY.index(row["answer"]) for row in rows])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in torch.randint(len(rows), (300, 32)):
        optimizer.zero_grad()
        F.cross_entropy(model(tokens[batch])[:, -1], answers[batch]).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def exact(model: Reader, inputs: dict[str, Any], _: Tensor) -> list[Tensor]:
    """Each sentence's share of the answer's logit, above the mean logit."""
    queries, keys, values = (part[0, 0] for part in model.parts(inputs["input_ids"]))
    logits, sources = model.head(values), inputs["sources"][0]
    shares = (keys @ queries[-1] / WIDTH**0.5).softmax(0) * (logits[:, inputs["answer_ids"][0, 0]] - logits.mean(1))
    return [torch.bincount(sources[sources >= 0], shares[sources >= 0])]


def by_sentence(weigh: Any) -> Any:
    """From a function of a sentence's words and its number, and of the question's words and the answer."""

    def explain(_: Reader, inputs: dict[str, Any], __: Tensor) -> list[list[float]]:
        asked, answer = inputs["question"][0].split(), inputs["response"][0]
        return [[weigh(text.split(), number, asked, answer) for number, text in enumerate(inputs["context"][0])]]

    return explain


def planted(samples: int, copies: int) -> Questioned:
    rng = random.Random(torch.initial_seed())
    model, another, data = trained(rng), trained(rng), [drawn(rng, copies) for _ in range(samples)]
    for row, token in zip(data, model(_tokens(data))[:, -1].argmax(1), strict=True):
        row["response"] = VOCABULARY[token]
    ignoring: Explainers = {
        "flat": by_sentence(lambda *_: 1.0),
        "random": by_sentence(lambda *_: random.random()),
        "position": by_sentence(lambda words, number, *_: -number),
        "position from the end": by_sentence(lambda words, number, *_: number),
        "words shared with the question": by_sentence(lambda words, _, asked, __: len({*words} & {*asked})),
        "words shared with the answer": by_sentence(lambda words, _, __, answer: words.count(answer)),
        "the planted truth": by_sentence(lambda words, _, asked, __: float(words[:2] == [asked[1], "is"])),
        "another model's": lambda _, *given: exact(another, *given),
    }
    misreading: Explainers = {
        "inverted": lambda *given: [-exact(*given)[0]],
        "displaced": lambda *given: [exact(*given)[0].roll(SENTENCES // 2)],
    }
    honest: Explainers = {"exact": exact} | ({"occlusion": None} if copies == 1 else {})
    task = QuestionAnswering(tokenizer(), PROMPT)
    return Questioned(task, data, model, honest, ignoring, misreading, {"gradients": None, "attention": None})


def _tokens(rows: list[dict[str, str]]) -> Tensor:
    return torch.tensor([list(map(VOCABULARY.index, PROMPT.format(**row).split())) for row in rows])


ANSWERING = {"a planted fact": partial(planted, copies=1), "a fact stated twice": partial(planted, copies=2)}
