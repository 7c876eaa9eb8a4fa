"""Question answering as a task: which sources did a language model's answer draw on?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from faithfulness_tests.data.questions import open_questions
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.sources import Sources
from faithfulness_tests.targets.response import Response
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.answering.prompts import Prompter
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.words import Words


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
    caches = ("prompter",)
    why_untrainable = "QuestionAnswering trains no model. Give each Variant `pretrained=True`."

    def __init__(self, tokenizer: Any, prompt: str | None = None, *, groups: Sequence[Any] | None = None) -> None:
        self.tokenizer = tokenizer
        self.prompt = prompt
        self.groups = groups
        self.refresh()

    def refresh(self) -> None:
        self.prompter = Prompter(self.tokenizer, self.prompt)

    def has_targets(self, data: Any) -> bool:
        """A right answer only serves to report the accuracy."""
        return False

    def open(self, source: Source) -> Samples:
        possible_blanks = self.tokenizer.mask_token_id, self.tokenizer.pad_token_id, self.tokenizer.unk_token_id
        blank = next((token for token in possible_blanks if token is not None), None)
        questions = open_questions(source.data, self.groups)
        return replace(questions, blank_token=blank, recipe={"prompts": self.prompter.digest})
