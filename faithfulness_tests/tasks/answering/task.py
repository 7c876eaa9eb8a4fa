"""Question answering as a task: which sources did a language model's answer draw on?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from faithfulness_tests.data.questions import open_questions
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.sources import Sources
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.words import Words
from faithfulness_tests.targets.response import Response
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.answering.answered import Answered
from faithfulness_tests.tasks.answering.answerers import Answer, Answerer, answerer_for
from faithfulness_tests.tasks.answering.prompts import Prompter
from faithfulness_tests.tasks.task import Task


class QuestionAnswering(Task):
    """`tokenizer` is one of transformers'. `prompt` is a text with {context} and {question} in it."""

    words = Words(
        task="question answering",
        decimals=3,
        sample="question",
        output="answer",
        step="token",
        feature="sentence or passage",
        about="Each model reads a text, the context, and answers a question about it.",
    )
    target: Target = Response()
    features: Features = Sources()
    revision: str | None = "question answering"
    needs_completing = True
    why_untrainable = "QuestionAnswering trains no model. Give each Variant `pretrained=True`."

    def __init__(self, tokenizer: Any, prompt: str | None = None, *, groups: Sequence[Any] | None = None) -> None:
        self.tokenizer, self.prompt, self.groups = tokenizer, prompt, groups
        self.refresh()

    def refresh(self) -> None:
        self._prompter = Prompter(self.tokenizer, self.prompt)
        self._answerers: WeakKeyDictionary[nn.Module, Answerer] = WeakKeyDictionary()

    def has_targets(self, data: Any) -> bool:
        """A right answer only serves to report the accuracy."""
        return False

    def open(self, source: Source) -> Samples:
        own = self.tokenizer.mask_token_id, self.tokenizer.pad_token_id, self.tokenizer.unk_token_id
        blank = next((token for token in own if token is not None), None)
        questions = open_questions(source.data, self.groups)
        return replace(questions, blank_token=blank, recipe={"prompts": self._prompter.digest})

    def as_given_to(
        self, model: nn.Module, samples: Samples, device: torch.device, known: Mapping[str, Any]
    ) -> Samples:
        if model not in self._answerers:
            self._answerers[model] = answerer_for(model, self._prompter, device)
        answerer = self._answerers[model]
        if self.prompt is not None and not answerer.takes_a_prompt:
            raise BadInput("An extractive model gets just the question and the context. Leave out the task's `prompt`.")
        answers = {int(index): Answer(**json.loads(str(stored))) for index, stored in known.items()}
        return Answered(**vars(samples), model=model, answerer=answerer, device=device, answers=answers)
