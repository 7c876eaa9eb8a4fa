"""Question answering as a task: which sources did a language model's answer draw on?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from faithfulness_tests.data.questions import Questions, open_questions
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.sources import Sources
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.response import Response
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.answering.prompts import FOR_CITING, Prompter
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.words import Words

LONGEST_ANSWER = 256  # tokens


class QuestionAnswering(Task):
    """`tokenizer` is one of transformers'. `prompt` is a text with {context} and {question} in it.

    `passage` has {number} and {text} in it, and says how the prompt numbers its passages.
    """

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
    caches = ("prompter", "_opened")
    why_untrainable = "QuestionAnswering trains no model. Give each Variant `pretrained=True`."
    passage: str | None = None

    def __init__(
        self,
        tokenizer: Any,
        prompt: str | None = None,
        *,
        passage: str | None = None,
        groups: Sequence[Any] | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.prompt = prompt
        self.groups = groups
        if passage is not None:  # or no attribute is set, so that stored keys hold
            if not isinstance(passage, str) or "{number}" not in passage or "{text}" not in passage:
                raise BadInput(f"The task's `passage` is {passage!r}. It must hold {{number}} and {{text}}.")
            self.passage = passage
        self.refresh()

    def refresh(self) -> None:
        self.prompter = Prompter(self.tokenizer, self.prompt)
        self._opened: tuple[Any, Questions] | None = None
        vars(self).pop("words", None)

    def cites(self, data: Any) -> bool:
        return self._questions(data).cites

    def has_targets(self, data: Any) -> bool:
        """A right answer only serves to report the accuracy."""
        return False

    def open(self, source: Source) -> Samples:
        possible_blanks = self.tokenizer.mask_token_id, self.tokenizer.pad_token_id, self.tokenizer.unk_token_id
        blank = next((token for token in possible_blanks if token is not None), None)
        questions = self._questions(source.data)
        if questions.cites:
            self.prompter = Prompter(self.tokenizer, self.prompt, FOR_CITING)
        if questions.has_statements:
            self.words = replace(self.words, sample="statement")
        longest = getattr(source.settings, "longest_answer", None) or LONGEST_ANSWER
        recipe: dict[str, Any] = {"prompts": self.prompter.digest}
        if questions.rows[0].response is None:
            recipe["longest answer"] = longest
        return replace(questions, blank_token=blank, longest_answer=longest, seed=source.seed, recipe=recipe)

    def _questions(self, data: Any) -> Questions:
        if not self._opened or self._opened[0] is not data:
            self._opened = data, open_questions(data, self.groups, self.passage)
        return self._opened[1]
