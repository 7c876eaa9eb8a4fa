"""From a question and some of its sources to a model's tokens."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from faithfulness_tests.data.questions import Question
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.data.tokens import require_fast
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import key_of
from faithfulness_tests.tasks.answering.chat import assistants_turn, in_chat_format

DEFAULT = "Context: {context}\n\nQuestion: {question}\n\nAnswer:"
FOR_CHAT = "Context: {context}\n\nQuestion: {question}\n\nAnswer in a few words."
FOR_CITING = "Context: {context}\n\nQuestion: {question}\n\nAnswer from the context."
FIELD = re.compile(r"(\{context\}|\{question\})")
Span = tuple[int, int]
Place = tuple[int, int]  # a source, and a character in it


@dataclass(frozen=True)
class Prompt:
    inputs: dict[str, list[int]]  # as the tokenizer names them
    places: list[tuple[Place, Place] | None]  # of each token's first and last character, if it lies in the context

    @property
    def sources(self) -> list[int]:
        """A token's source is that of its last character: it may begin with the space that ends the one before."""
        sources = []
        for ends in self.places:
            if ends is None:
                sources.append(KEPT)
            else:
                last_source, _ = ends[1]
                sources.append(last_source)
        return sources


class Prompter:
    """A template that holds one of the tokenizer's special tokens is taken to be in its chat format already."""

    def __init__(self, tokenizer: Any, template: str | None, for_chat: str = FOR_CHAT) -> None:
        require_fast(tokenizer)
        has_fields = isinstance(template, str) and template.count("{context}") == 1 and "{question}" in template
        if template is not None and not has_fields:
            raise BadInput(f"The task's `prompt` is {template!r}. It must hold {{context}} once, and {{question}}.")
        self.tokenizer = tokenizer
        self.is_chat = bool(tokenizer.chat_template)
        self.template = template or (for_chat if self.is_chat else DEFAULT)
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self.is_wrapped = self.is_chat and not any(token in self.template for token in special)
        self.separator = "" if self.template[-1].isspace() else " "  # between the prompt and a response
        if self.is_chat:
            turn = assistants_turn(tokenizer)
            if self.is_wrapped:
                self.template = in_chat_format(tokenizer, self.template)
            if self.is_wrapped or (turn.opening and self.template.endswith(turn.opening)):
                self.template += turn.before_the_answer
                self.separator = ""
        if self.template.endswith(" "):  # a tokenizer joins a space to the word after it
            self.separator = self.template[len(self.template.rstrip(" ")) :]
            self.template = self.template.rstrip(" ")

    @property
    def digest(self) -> str:
        self.tokenizer("")  # this resets the padding and truncation that an earlier call has left in it
        state = self.tokenizer.backend_tokenizer.to_str(), self.tokenizer.special_tokens_map
        return key_of(
            {
                "tokenizer": repr(state),
                "longest": self.tokenizer.model_max_length,
                "template": self.template + self.separator,
            }
        )

    def written_out(self, row: Question, kept: Sequence[int]) -> Prompt:
        context, starts = row.context(kept)
        text, offset = self._text(row, context)
        encoding = self._encoded(text)
        spans = [(start - offset, end - offset) for start, end in encoding.pop("offset_mapping")]
        return Prompt({"input_ids": encoding["input_ids"]}, _places(spans, starts, kept, len(context)))

    def as_pair(self, row: Question, kept: Sequence[int]) -> Prompt:
        """Encodes the question and the context as a pair. As in transformers, one that pads on the left swaps them."""
        context, starts = row.context(kept)
        contexts_side = 0 if self.tokenizer.padding_side == "left" else 1
        pair = ([row.text], [context]) if contexts_side else ([context], [row.text])
        encoding = self.tokenizer(*pair, return_offsets_mapping=True, verbose=False)
        sides = zip(encoding.pop("offset_mapping")[0], encoding.sequence_ids(), strict=True)
        spans = [span if side == contexts_side else (0, 0) for span, side in sides]
        inputs = {name: batch[0] for name, batch in encoding.items() if name != "attention_mask"}
        return Prompt(inputs, _places(spans, starts, kept, len(context)))

    def text(self, row: Question, kept: Sequence[int]) -> str:
        return self._text(row, row.context(kept)[0])[0]

    def continuation(self, row: Question, response: str) -> tuple[list[int], list[int]]:
        """Returns the response's tokens as they follow the prompt, and where in the response each ends.

        There a word's first token may differ from the one that it has at a text's start.
        """
        prompt = self.text(row, range(len(row.sources)))
        before = prompt + self.separator
        encoding = self.tokenizer(
            before + response, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ends = [end - len(before) for _, end in encoding["offset_mapping"] if end > len(prompt)]
        return encoding["input_ids"][len(encoding["input_ids"]) - len(ends) :], ends

    def _text(self, row: Question, context: str) -> tuple[str, int]:
        """Returns the filled template, and where the context begins in it.

        Braces in the question or the context stay as they are.
        """
        parts = FIELD.split(self.template)
        fillings = {"{context}": context, "{question}": row.text}
        filled = [fillings.get(part, part) for part in parts]
        before_context = filled[: parts.index("{context}")]
        return "".join(filled), sum(map(len, before_context))

    def _encoded(self, text: str) -> Any:
        start = self.tokenizer.bos_token
        is_complete = self.is_wrapped or bool(start and text.startswith(start))
        return self.tokenizer(text, add_special_tokens=not is_complete, return_offsets_mapping=True, verbose=False)


def _places(spans: list[Span], starts: list[int], kept: Sequence[int], length: int) -> list[tuple[Place, Place] | None]:
    """Finds each token's first and last character among the sources. `spans` count from the context's start."""

    def place(character: int) -> Place:
        number = bisect_right(starts, character) - 1
        return kept[number], character - starts[number]

    inside = [(max(start, 0), min(end, length)) for start, end in spans]
    return [(place(start), place(end - 1)) if start < end else None for start, end in inside]
