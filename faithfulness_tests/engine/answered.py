"""Questions as one model gets them: in its tokens, and with its answers."""

import json
import math
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.inputs import as_array, each_tensor
from faithfulness_tests.data.questions import Questions
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.data.statements import Statements, statements_of
from faithfulness_tests.data.tokens import WORD
from faithfulness_tests.engine.answerers import IGNORED, TOO_LONG, Answer, Answerer, checked
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.problems import BadInput, TooLong
from faithfulness_tests.targets.response import Response
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.tasks.splits import Split

TENFOLD = math.log(10)
ONE_SOURCE = "the context is a single sentence or passage"
KNOWN = (
    f"the probability falls less than tenfold, and by under {Response.margins.deletion_margin:g} a token, without any "
    "context"
)
ONE_SPAN = "an extracted span is explained once, as a whole"
DRAWN = "the model wrote several statements, and one is drawn to be explained"
ARTICLES = ("a", "an", "the")


@dataclass(eq=False, kw_only=True)
class Answered(Questions):
    model: nn.Module
    answerer: Answerer
    device: torch.device
    answers: dict[int, Answer]  # by question. One that is lacking is worked out when it is first asked for
    fills: ClassVar[Mapping[str, int] | None] = {"answer_ids": IGNORED, "sources": KEPT}

    @property
    def shares_prefixes(self) -> bool:
        return self.answerer.shares_prefixes

    @property
    def is_served(self) -> bool:
        return isinstance(self.model, Opaque)

    @property
    def shares_passes(self) -> bool:
        """Tell whether removals go by the whole answer's tokens, so that one pass serves every statement."""
        return self.answerer.takes_a_prompt and (self.has_statements or self.is_served)

    def answer(self, index: int, written: Answer | None = None) -> Answer:
        """Return the whole answer that a sample is a statement of. `written` is what the model has generated."""
        number = self.row_of(index)
        if number not in self.answers:
            with torch.no_grad():
                self.answers[number] = self._answered(index, written)
        return self.answers[number]

    def statements(self, index: int, answer: Answer) -> Statements:
        if not self.answerer.takes_a_prompt:
            return Statements(answer.text)
        reads_markers = self.cites and self.rows[index].has_passages
        return self.rows[index].statements or statements_of(answer.written or answer.text, reads_markers)

    def statement_of_token(self, index: int, answer: Answer) -> np.ndarray:
        """A token belongs to the statement that holds its last character."""
        starts = self.statements(index, answer).starts
        if len(starts) == 1:
            return np.zeros(len(answer.tokens) if self.answerer.takes_a_prompt else 1, dtype=int)
        return np.array([bisect_right(starts, max(end - 1, 0)) - 1 for end in answer.ends], dtype=int)

    def in_statement(self, index: int, answer: Answer) -> np.ndarray:
        """Mark the answer's tokens that a sample is about."""
        return self.statement_of_token(index, answer) == self._number(index, answer)

    def inputs(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        return self._inputs(index, kept, self.answer(index))

    def special_places(self, inputs: Any) -> Tensor | None:
        return inputs["sources"] < 0

    def forward(self, model: nn.Module, inputs: Any) -> Tensor:
        return self.answerer.log_probability(model, inputs)

    def completed(self, indices: np.ndarray) -> dict[str, Any]:
        written: dict[int, Answer] = {}
        if self.answerer.takes_a_prompt:
            prompts = {index: self._tokens(index)[0] for index in indices.tolist() if self.rows[index].response is None}
            with torch.no_grad():
                budget = room_on(self.device, 1).tokens
                written = self.answerer.written_together(self.model, prompts, budget, self.longest_answer)
        answers = {self.row_of(index): self.answer(index, written.get(index)) for index in indices.tolist()}
        return {str(number): json.dumps(asdict(answer)) for number, answer in answers.items()}

    def observations(self, indices: np.ndarray, outputs: Tensor) -> dict[str, Any]:
        whys: list[str] = []
        remarks: list[str] = []
        are_right: list[float] = []
        for index, [intact] in zip(indices.tolist(), as_array(outputs), strict=True):
            row = self.rows[index]
            answer = self.answer(index)
            why = answer.why_left_out or self._why_unexplained(index, answer, intact)
            is_drawn = row.statement is None and len(self.statements(index, answer).starts) > 1
            whys.append(why)
            remarks.append("" if why else answer.remark or (DRAWN if is_drawn else ""))
            are_right.append(np.nan if row.statement else _is_right(answer, row.answers))
        return {"why_left_out": np.array(whys), "remarks": np.array(remarks), "is_right": np.array(are_right)}

    def captions(self, index: int) -> dict[str, str]:
        row = self.rows[index]
        answer = self.answer(index)
        texts = self.statements(index, answer).texts
        heading = "Statement" if len(texts) > 1 else "Answer"
        statement = texts[self._number(index, answer)]
        captions = {"Question": row.text, heading: statement, "Right answer": " or ".join(row.answers)}
        return {heading: text for heading, text in captions.items() if text}

    def _why_unexplained(self, index: int, answer: Answer, intact: float) -> str:
        """`intact` is the statement's mean log-probability."""
        row = self.rows[index]
        if len(row.sources) < 2:
            return ONE_SOURCE
        if row.statement and not self.answerer.takes_a_prompt:
            return ONE_SPAN
        without = np.array(answer.without_context)[self.in_statement(index, answer)]
        if not len(without):
            return KNOWN
        fall_per_token = math.exp(intact) - math.exp(without.mean())
        whole_fall = len(without) * intact - without.sum()
        return KNOWN if fall_per_token < Response.margins.deletion_margin and whole_fall < TENFOLD else ""

    def _number(self, index: int, answer: Answer) -> int:
        count = len(self.statements(index, answer).starts)
        stated = self.rows[index].statement
        return int(np.random.default_rng([self.seed, index]).integers(count)) if stated is None else stated % count

    def _inputs(self, index: int, kept: Sequence[int], answer: Answer) -> dict[str, Any]:
        """A context that is too long is never run. Its sample is left out, and only the question stands for it."""
        row = self.rows[index]
        prompt = self.answerer.prompt(row, [] if answer.why_left_out == TOO_LONG else kept)
        tokens = prompt.inputs | {"attention_mask": [1] * len(prompt.places), "sources": prompt.sources}
        tensors = {name: torch.tensor([values[: self.answerer.longest]]) for name, values in tokens.items()}
        tensors["answer_ids"] = torch.tensor([self.answerer.answer_ids(prompt, answer)])
        tensors["in_statement"] = torch.tensor([self.in_statement(index, answer).tolist() or [False]]).long()
        texts = self.texts(index, kept, self.statements(index, answer), self._number(index, answer))
        return tensors | texts | self.answerer.further_inputs(row, kept, answer)

    def _tokens(self, index: int) -> Tensor:
        row = self.rows[index]
        prompt = self.answerer.prompt(row, range(len(row.sources)))
        return torch.tensor([prompt.inputs["input_ids"]], device=self.device)

    def _answered(self, index: int, written: Answer | None) -> Answer:
        row = self.rows[index]
        with suppress(TooLong):
            tokens = self._tokens(index)
            answer = checked(written or self.answerer.answer(self.model, row, tokens, self.longest_answer))
            statements = self.statements(index, answer)
            is_written = row.response is None and self.answerer.takes_a_prompt and not answer.why_left_out
            if is_written and (self.cites or len(statements.starts) > 1):
                unmarked = self.answerer.answer(self.model, replace(row, response=statements.text), tokens, 0)
                answer = checked(replace(unmarked, written=answer.text, remark=answer.remark))
            if answer.why_left_out:
                return answer
            if self.is_served:  # only the server knows how long a prompt may be
                self._by_token(index, range(len(row.sources)), answer)
            return replace(answer, without_context=self._by_token(index, [], answer))
        return Answer(row.response or "", why_left_out=TOO_LONG)

    def _by_token(self, index: int, kept: Sequence[int], answer: Answer) -> list[float]:
        inputs = each_tensor(lambda tensor: tensor.to(self.device), self._inputs(index, kept, answer))
        return self.answerer.by_token(self.model, inputs)[0].tolist()


def answered_by(
    model: nn.Module, answerer: Answerer, task: QuestionAnswering, split: Split, stored: Mapping[str, Any]
) -> Answered:
    """Give a split's questions to one model. `stored` is what `completed` has given before."""
    if task.prompt is not None and not answerer.takes_a_prompt:
        raise BadInput("An extractive model gets just the question and the context. Leave out the task's `prompt`.")
    answers = {int(number): Answer(**json.loads(str(answer))) for number, answer in stored.items()}
    return Answered(**vars(split.samples), model=model, answerer=answerer, device=split.device, answers=answers)


def _is_right(answer: Answer, right: Sequence[str]) -> float:
    """Tell whether the text holds a right answer, whatever its case, punctuation and articles, as in SQuAD.

    The result is NaN if there is nothing to tell.
    """

    def plain(text: str) -> str:
        folded = unicodedata.normalize("NFKC", text).casefold()
        unpunctuated = "".join(letter for letter in folded if unicodedata.category(letter)[0] not in "PS")
        kept = [word for word in WORD.findall(unpunctuated) if word not in ARTICLES]
        return f" {' '.join(kept)} "

    if not right or (answer.why_left_out == TOO_LONG and not answer.text):
        return np.nan
    return float(any(plain(right_answer) in plain(answer.text) for right_answer in right))
