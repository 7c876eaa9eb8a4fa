"""Questions as one model gets them: in its tokens, and with its answers."""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.inputs import as_array, each_tensor
from faithfulness_tests.data.questions import Questions
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.data.tokens import WORD
from faithfulness_tests.engine.answerers import IGNORED, TOO_LONG, Answer, Answerer, checked
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.response import Response
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.tasks.splits import Split

ONE_SOURCE = "the context is a single sentence or passage"
KNOWN = f"the answer's probability falls by under {Response.margins.deletion_margin:g} without any context"
ARTICLES = ("a", "an", "the")


@dataclass(eq=False, kw_only=True)
class Answered(Questions):
    model: nn.Module
    answerer: Answerer
    device: torch.device
    answers: dict[int, Answer]  # one that is lacking is worked out when it is first asked for
    fills: ClassVar[Mapping[str, int] | None] = {"answer_ids": IGNORED, "sources": KEPT}

    @property
    def shares_prefixes(self) -> bool:
        return self.answerer.shares_prefixes

    def answer(self, index: int, written: Answer | None = None) -> Answer:
        """`written` is what the model has generated already."""
        if index not in self.answers:
            with torch.no_grad():
                self.answers[index] = self._answered(index, written)
        return self.answers[index]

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
                written = self.answerer.written_together(self.model, prompts, room_on(self.device, 1).tokens)
        return {str(index): json.dumps(asdict(self.answer(index, written.get(index)))) for index in indices.tolist()}

    def observations(self, indices: np.ndarray, outputs: Tensor) -> dict[str, Any]:
        answers = [self.answer(index) for index in indices.tolist()]
        falls = as_array(outputs.exp())[:, 0] - [answer.without_context for answer in answers]
        are_known = falls < Response.margins.deletion_margin
        whys: list[str] = []
        remarks: list[str] = []
        for answer, is_known in zip(answers, are_known, strict=True):
            why = answer.why_left_out or (KNOWN if is_known else "")
            whys.append(why)
            remarks.append("" if why else answer.remark)
        right_answers = [self.rows[index].answers for index in indices]
        are_right = [_is_right(answer, right) for answer, right in zip(answers, right_answers, strict=True)]
        return {
            "why_left_out": np.array(whys),
            "remarks": np.array(remarks),
            "is_right": np.array(are_right),
        }

    def captions(self, index: int) -> dict[str, str]:
        row = self.rows[index]
        captions = {"Question": row.text, "Answer": self.answer(index).text, "Right answer": " or ".join(row.answers)}
        return {heading: text for heading, text in captions.items() if text}

    def _inputs(self, index: int, kept: Sequence[int], answer: Answer) -> dict[str, Any]:
        """A context that is too long is never run. Its sample is left out, and only the question stands for it."""
        prompt = self.answerer.prompt(self.rows[index], [] if answer.why_left_out == TOO_LONG else kept)
        tokens = prompt.inputs | {"attention_mask": [1] * len(prompt.places), "sources": prompt.sources}
        tensors = {name: torch.tensor([values[: self.answerer.longest]]) for name, values in tokens.items()}
        tensors["answer_ids"] = torch.tensor([self.answerer.answer_ids(prompt, answer)])
        return tensors | self.texts(index, kept) | {"response": [answer.text]}

    def _tokens(self, index: int) -> Tensor:
        row = self.rows[index]
        prompt = self.answerer.prompt(row, range(len(row.sources)))
        return torch.tensor([prompt.inputs["input_ids"]], device=self.device)

    def _answered(self, index: int, written: Answer | None) -> Answer:
        row = self.rows[index]
        answer = checked(written or self.answerer.answer(self.model, row, self._tokens(index)))
        if answer.why_left_out or len(row.sources) < 2:
            return replace(answer, why_left_out=answer.why_left_out or ONE_SOURCE)
        alone = each_tensor(lambda tensor: tensor.to(self.device), self._inputs(index, [], answer))
        return replace(answer, without_context=float(self.forward(self.model, alone).exp()))


def answered_by(
    model: nn.Module, answerer: Answerer, task: QuestionAnswering, split: Split, stored: Mapping[str, Any]
) -> Answered:
    """Give a split's questions to one model. `stored` is what `completed` has given before."""
    if task.prompt is not None and not answerer.takes_a_prompt:
        raise BadInput("An extractive model gets just the question and the context. Leave out the task's `prompt`.")
    answers = {int(index): Answer(**json.loads(str(answer))) for index, answer in stored.items()}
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
