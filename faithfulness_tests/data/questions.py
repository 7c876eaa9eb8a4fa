"""Questions, each about a context: from a table, or from a list of dicts."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faithfulness_tests.data.folds import linked
from faithfulness_tests.data.inputs import as_one_batch, describe, each_tensor
from faithfulness_tests.data.labelled import NO_LABEL
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.data.tables import Table, not_used, of_records, read_table, stated_groups
from faithfulness_tests.data.tokens import sentence_starts
from faithfulness_tests.problems import BadInput, listing
from faithfulness_tests.store.recipes import key_of

REQUIRED = ("context", "question")
OPTIONAL = ("response", "answer", "answers")
PYTHON_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
BETWEEN_PASSAGES = "\n\n"


@dataclass(frozen=True)
class Question:
    text: str
    sources: tuple[str, ...]  # the context's sentences or passages, each with the space after it
    has_passages: bool = False
    response: str | None = None  # None leaves it to the model
    answers: tuple[str, ...] = ()  # any of them is right

    def context(self, kept: Sequence[int]) -> tuple[str, list[int]]:
        """Returns the context that has only the `kept` sources, and where each of them begins in it."""
        parts = [self.sources[number] for number in kept]
        starts = np.cumsum([0, *map(len, parts)])[:-1].tolist()
        return "".join(parts).rstrip(), starts


@dataclass(eq=False, kw_only=True)
class Questions(Samples):
    """Holds the questions as they are before any model is known. One token stands for each source."""

    rows: Sequence[Question]
    blank_token: int | None = None  # from which a method with a baseline starts

    def inputs(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        """Makes a batch of one, whose context has only the `kept` sources. `sources` has each token's, or KEPT."""
        numbers = torch.tensor([list(kept)], dtype=torch.long)
        return {"input_ids": numbers, "sources": numbers.clone()} | self.texts(index, kept)

    def texts(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        row = self.rows[index]
        context = [row.sources[number].strip() for number in kept]
        return {"index": [index], "question": [row.text], "context": [context], "response": [row.response]}

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> tuple[Any, Any]:
        parts = [self.inputs(index, range(len(self.rows[index].sources))) for index in map(int, indices)]
        inputs = each_tensor(lambda tensor: tensor.to(device), as_one_batch(parts))
        return inputs, self.targets(indices)

    def targets(self, indices: np.ndarray) -> Any:
        return [NO_LABEL] * len(indices)

    def batch_size(self, indices: np.ndarray) -> int:
        """Prompts seldom have one length, and one is enough work for a pass."""
        return 1

    def words(self, index: int) -> list[str] | None:
        return [f"{source.strip()} " for source in self.rows[index].sources]


def open_questions(data: Any, groups: Sequence[Any] | None) -> Questions:
    table = _table(data)
    if not table.rows:
        raise BadInput(f"{data} has a header, but no rows.")
    if groups is not None and len(groups) != len(table.rows):
        raise BadInput(f"The task has {len(groups)} `groups`. Give one for each of the {len(table.rows)} questions.")
    has_responses = any(cells.get("response") for cells in table.rows)
    rows = [_question(cells, origin) for cells, origin in zip(table.rows, table.origins, strict=True)]
    if not has_responses:
        rows = [replace(row, response=None) for row in rows]
    stated = list(map(stated_groups, table.rows)) if groups is None else [((group,),) for group in np.asarray(groups)]
    # Questions about one context belong together too.
    links = [[*groups_of_row, row.sources] for groups_of_row, row in zip(stated, rows, strict=True)]
    return Questions(
        title=Path(data).name if isinstance(data, str | PathLike) else "the authors' own",
        fingerprint=key_of({"questions": [[row.text, row.sources, row.response, row.answers] for row in rows]}),
        groups=linked(links),
        sizes=np.arange(len(rows)),
        copies=len(rows) - len({(row.text, row.sources) for row in rows}),
        names=[origin.rpartition(", ")[2] for origin in table.origins],
        caveats=not_used(table.unused(*REQUIRED, *OPTIONAL)),
        varies=False,
        rows=rows,
    )


def sentences_of(text: str) -> tuple[str, ...]:
    """Cuts a text into sentences that join to the text again. A blank line goes with the sentence before it."""
    spans = pairwise([*sentence_starts(text), len(text)])
    starts = [start for start, end in spans if text[start:end].strip()]
    return tuple(text[start:end] for start, end in pairwise([0, *starts[1:], len(text)]))


def _table(data: Any) -> Table:
    if isinstance(data, str | PathLike):
        try:
            return read_table(Path(data), REQUIRED, OPTIONAL, has_prose=True)
        except OSError as error:
            raise BadInput(f"The data at {data} can't be read: {error.strerror}.") from error
    is_indexed = isinstance(data, Sequence) or hasattr(data, "features")  # as a Dataset of Hugging Face has
    records = [data[index] for index in range(len(data))] if is_indexed else []
    if not records or not all(isinstance(record, Mapping) for record in records):
        raise BadInput(
            f"`data` is {describe(data)}. Give a table's path, or a list of dicts that have a context and a question."
        )
    numbered = [(f"question {index}", dict(record)) for index, record in enumerate(records)]
    return of_records("The data", numbered, REQUIRED)


def _question(cells: dict[str, str], origin: str) -> Question:
    for column in REQUIRED:
        if not cells.get(column):
            raise BadInput(f"{origin} has no {column}. Fill it in, or remove the row.")
    passages = _passages(cells["context"], origin)
    if passages is None:
        sources = sentences_of(cells["context"])
    elif passages and all(isinstance(passage, str) and passage.strip() for passage in passages):
        sources = tuple(passage.strip() + BETWEEN_PASSAGES for passage in passages)
    else:
        raise BadInput(f"{origin} has a list as its context. Each entry must be a passage's text, and none be empty.")
    answers = _right_answers(cells.get("answer") or cells.get("answers", ""), origin)
    return Question(cells["question"], sources, bool(passages), cells.get("response"), answers)


def _passages(cell: str, origin: str) -> list[Any] | None:
    """Reads a list of passages, or HotpotQA's titles and sentences. A plain text gives None."""
    context = _structure(cell, f"{origin}: its context")
    if isinstance(context, dict) and set(context) == {"title", "sentences"}:
        context = list(zip(context["title"], context["sentences"], strict=True))
    if isinstance(context, dict):
        raise BadInput(f"{origin}: its context has the keys {listing(context)}. Give a text, or a list of passages.")
    if context is None or not all(map(_is_titled, context)):
        return context
    return [f"{title}: {' '.join(sentence.strip() for sentence in sentences)}" for title, sentences in context]


def _is_titled(entry: Any) -> bool:
    is_pair = isinstance(entry, list | tuple) and len(entry) == 2
    return is_pair and isinstance(entry[1], list) and all(isinstance(text, str) for text in [entry[0], *entry[1]])


def _right_answers(cell: str, origin: str) -> tuple[str, ...]:
    """Reads one answer, a list of them, or SQuAD's form of either, in which `text` holds the answer."""
    given = _structure(cell, f"{origin}: its answer") or [cell if cell != "[]" else ""]
    answers = []
    for entry in [given] if isinstance(given, dict) else given:
        if isinstance(entry, dict) and "text" not in entry:
            raise BadInput(f"{origin}: its answer has the keys {listing(entry)}. Give a text, or a list of texts.")
        texts = entry["text"] if isinstance(entry, dict) else entry
        answers += texts if isinstance(texts, list) else [texts]
    return tuple(filter(None, map(str, answers)))


def _structure(cell: str, subject: str) -> Any:
    """Reads a list or a dict as JSON writes one, or as pandas writes one into a CSV file. A plain text gives None."""
    if not cell.startswith(("[", "{")):
        return None
    if re.fullmatch(rf"\[(?:\s*{PYTHON_TEXT})+\s*\]", cell):  # NumPy leaves out the commas
        cell = f"[{', '.join(re.findall(PYTHON_TEXT, cell))}]"
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            parsed = parse(cell)
            return parsed if isinstance(parsed, list | dict) else None
    if re.search(r"array\(.*dtype=", cell, re.S):
        raise BadInput(f"{subject} holds arrays as NumPy prints them. Save the table as Parquet or JSON Lines.")
    return None
