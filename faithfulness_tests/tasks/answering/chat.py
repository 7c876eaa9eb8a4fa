"""What a tokenizer's chat template writes around a question, and before an answer."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError

CLOCK = datetime(2025, 1, 1)  # some templates write the date, and a prompt must not change from day to day
NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
ASKED = "QUESTION"
ANSWERED = "ANSWER"
THINK = "<think>"
END_OF_THOUGHT = "</think>"


class Turn(NamedTuple):
    opening: str  # what follows the user's text, when the model is about to write
    before_the_answer: str  # what must follow that, for the answer itself to come next


def in_chat_format(tokenizer: Any, text: str, answer: str | None = None) -> str:
    """A template for texts and images may take a message only as a list of parts."""
    template = NOW.sub(lambda call: repr(CLOCK.strftime(call[2])), tokenizer.get_chat_template())
    turns = {"user": text} if answer is None else {"user": text, "assistant": answer}
    options = {"add_generation_prompt": answer is None, "enable_thinking": False, "tokenize": False}

    def written(as_parts: bool) -> str:
        messages = []
        for role, said in turns.items():
            messages.append({"role": role, "content": [{"type": "text", "text": said}] if as_parts else said})
        return tokenizer.apply_chat_template(messages, chat_template=template, **options)

    with suppress(TemplateError):
        plain = written(as_parts=False)
        if text.strip() in plain:
            return plain
    return written(as_parts=True)


def assistants_turn(tokenizer: Any) -> Turn:
    """Compare the template's prompt with its finished turn, which may add a space, or name a channel."""
    opening = in_chat_format(tokenizer, ASKED).rpartition(ASKED)[2]
    finished = ""
    with suppress(Exception):  # a template need not write an assistant's turn
        finished = in_chat_format(tokenizer, ASKED, ANSWERED).rpartition(ASKED)[2]
    up_to_the_answer, is_written, _ = finished.partition(ANSWERED)
    further = up_to_the_answer.removeprefix(opening) if is_written and up_to_the_answer.startswith(opening) else ""
    so_far = opening + further
    if so_far.rfind(THINK) > so_far.rfind(END_OF_THOUGHT):
        further += f"\n{END_OF_THOUGHT}\n\n"
    return Turn(opening, further)
