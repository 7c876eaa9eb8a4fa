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

DEFAULT = "Context: {context}\n\nQuestion: {question}\n\nAnswer:"
FOR_CHAT = "Context: {context}\n\nQuestion: {question}\n\nAnswer in a few words."
FIELD = re.compile(r"(\{context\}|\{question\})")
Span = tuple[int, int]
Place = tuple[int, int]  # a source, and a character in it


@dataclass(frozen=True)
class Prompt:
    inputs: dict[str, list[int]]  # as the tokenizer names them
    places: list[tuple[Place, Place] | None]  # of each token's first and last character, if it lies in the context

    @property
    def sources(self) -> list[int]:
        """A token may begin with the space that ends the source before."""
        return [KEPT if own is None else own[1][0] for own in self.places]


class Prompter:
    """A template that holds one of the tokenizer's special tokens is taken to be in its chat format already."""

    def __init__(self, tokenizer: Any, template: str | None) -> None:
        require_fast(tokenizer)
        if template is not None and not (
            isinstance(template, str) and template.count("{context}") == 1 and "{question}" in template
        ):
            raise BadInput(f"The task's `prompt` is {template!r}. It must hold {{context}} once, and {{question}}.")
        self.tokenizer, self.is_chat = tokenizer, bool(tokenizer.chat_template)
        self.template = template or (FOR_CHAT if self.is_chat else DEFAULT)
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self.is_wrapped = self.is_chat and not any(token in self.template for token in special)
        if self.is_wrapped:
            self.template = tokenizer.apply_chat_template(
                [{"role": "user", "content": self.template}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )

    @property
    def digest(self) -> str:
        self.tokenizer("")  # which resets the padding and truncation that an earlier call has left in it
        own = self.tokenizer.backend_tokenizer.to_str(), self.tokenizer.special_tokens_map
        return key_of({"tokenizer": repr(own), "longest": self.tokenizer.model_max_length, "template": self.template})

    def written_out(self, row: Question, kept: Sequence[int]) -> Prompt:
        context, starts = row.context(kept)
        text, offset = self._text(row, context)
        found = self._encoded(text)
        spans = [(start - offset, end - offset) for start, end in found.pop("offset_mapping")]
        return Prompt({"input_ids": found["input_ids"]}, _places(spans, starts, kept, len(context)))

    def as_pair(self, row: Question, kept: Sequence[int]) -> Prompt:
        """The question, and then the context."""
        context, starts = row.context(kept)
        found = self.tokenizer([row.text], [context], return_offsets_mapping=True, verbose=False)
        sides = zip(found.pop("offset_mapping")[0], found.sequence_ids(), strict=True)
        spans = [span if side == 1 else (0, 0) for span, side in sides]
        inputs = {name: own[0] for name, own in found.items() if name != "attention_mask"}
        return Prompt(inputs, _places(spans, starts, kept, len(context)))

    def continuation(self, row: Question, response: str) -> list[int]:
        """Its tokens as they follow the prompt, where a word's first may differ from that at a text's start."""
        text = self._text(row, row.context(range(len(row.sources)))[0])[0]
        space = "" if self.is_wrapped or text[-1].isspace() else " "
        found = self.tokenizer(
            text + space + response, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return [k for k, (_, end) in zip(found["input_ids"], found["offset_mapping"], strict=True) if end > len(text)]

    def _text(self, row: Question, context: str) -> tuple[str, int]:
        """And where the context begins. Braces in the question or the context stay as they are."""
        parts = FIELD.split(self.template)
        filled = [{"{context}": context, "{question}": row.text}.get(part, part) for part in parts]
        return "".join(filled), sum(map(len, filled[: parts.index("{context}")]))

    def _encoded(self, text: str) -> Any:
        start = self.tokenizer.bos_token
        is_complete = self.is_wrapped or bool(start and text.startswith(start))
        return self.tokenizer(text, add_special_tokens=not is_complete, return_offsets_mapping=True, verbose=False)


def _places(spans: list[Span], starts: list[int], kept: Sequence[int], length: int) -> list[tuple[Place, Place] | None]:
    """`spans` count from the context's start."""

    def place(character: int) -> Place:
        number = bisect_right(starts, character) - 1
        return kept[number], character - starts[number]

    inside = [(max(start, 0), min(end, length)) for start, end in spans]
    return [(place(start), place(end - 1)) if start < end else None for start, end in inside]
