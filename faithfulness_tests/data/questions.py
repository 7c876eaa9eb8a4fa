"""Questions, each about a context: from a table, or from a list of dicts."""

import ast
import json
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
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import key_of

REQUIRED, OPTIONAL = ("context", "question"), ("response", "answer")
BETWEEN_PASSAGES = "\n\n"


@dataclass(frozen=True)
class Question:
    text: str
    sources: tuple[str, ...]  # the context's sentences or passages, each with the space after it
    has_passages: bool = False
    response: str | None = None  # None leaves it to the model
    answers: tuple[str, ...] = ()  # any of them is right

    def context(self, kept: Sequence[int]) -> tuple[str, list[int]]:
        """Of only those sources, and where each begins in it."""
        parts = [self.sources[number] for number in kept]
        return "".join(parts).rstrip(), np.cumsum([0, *map(len, parts)])[:-1].tolist()


@dataclass(eq=False, kw_only=True)
class Questions(Samples):
    """As they are before any model is known, with one token standing for each source."""

    rows: Sequence[Question]
    blank_token: int | None = None  # from which a method with a baseline starts

    def inputs(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        """A batch of one, whose context has only those sources. `sources` has each token's, or KEPT."""
        numbers = torch.tensor([list(kept)], dtype=torch.long)
        return {"input_ids": numbers, "sources": numbers.clone()} | self.texts(index, kept)

    def texts(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        row = self.rows[index]
        context = [row.sources[number].strip() for number in kept]
        return {"index": [index], "question": [row.text], "context": [context], "response": [row.response]}

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> tuple[Any, Any]:
        parts = [self.inputs(index, range(len(self.rows[index].sources))) for index in map(int, indices)]
        return each_tensor(lambda tensor: tensor.to(device), as_one_batch(parts)), self.targets(indices)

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
    rows = rows if has_responses else [replace(row, response=None) for row in rows]
    stated = list(map(stated_groups, table.rows)) if groups is None else [((own,),) for own in np.asarray(groups)]
    return Questions(
        title=Path(data).name if isinstance(data, str | PathLike) else "the authors' own",
        fingerprint=key_of({"questions": [[row.text, row.sources, row.response, row.answers] for row in rows]}),
        groups=linked([[*own, row.sources] for own, row in zip(stated, rows, strict=True)]),
        sizes=np.arange(len(rows)),
        copies=len(rows) - len({(row.text, row.sources) for row in rows}),
        names=[origin.rpartition(", ")[2] for origin in table.origins],
        caveats=not_used(table.unused(*REQUIRED, *OPTIONAL)),
        varies=False,
        rows=rows,
    )


def sentences_of(text: str) -> tuple[str, ...]:
    """Joined, they are the text again. A blank line goes with the sentence before it."""
    starts = [start for start, end in pairwise([*sentence_starts(text), len(text)]) if text[start:end].strip()]
    return tuple(text[start:end] for start, end in pairwise([0, *starts[1:], len(text)]))


def _table(data: Any) -> Table:
    if isinstance(data, str | PathLike):
        try:
            return read_table(Path(data), REQUIRED, OPTIONAL, has_prose=True)
        except OSError as error:
            raise BadInput(f"The data at {data} can't be read: {error.strerror}.") from error
    records = [data[k] for k in range(len(data))] if isinstance(data, Sequence) or hasattr(data, "features") else []
    if not records or not all(isinstance(record, Mapping) for record in records):
        raise BadInput(
            f"`data` is {describe(data)}. Give a table's path, or a list of dicts that have a context and a question."
        )
    return of_records("The data", [(f"question {k}", dict(record)) for k, record in enumerate(records)], REQUIRED)


def _question(cells: dict[str, str], origin: str) -> Question:
    for column in REQUIRED:
        if not cells.get(column):
            raise BadInput(f"{origin} has no {column}. Fill it in, or remove the row.")
    passages, answers = _listed(cells["context"]), _listed(cells.get("answer", "")) or [cells.get("answer", "")]
    if passages is not None and not (passages and all(isinstance(each, str) and each.strip() for each in passages)):
        raise BadInput(f"{origin} has a list as its context. Each entry must be a passage's text, and none be empty.")
    sources = tuple(each.strip() + BETWEEN_PASSAGES for each in passages or ()) or sentences_of(cells["context"])
    right = tuple(filter(None, map(str, answers)))
    return Question(cells["question"], sources, bool(passages), cells.get("response"), right)


def _listed(cell: str) -> list[Any] | None:
    """As JSON writes a list, or as pandas writes one into a CSV file."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith("[") else ():
        with suppress(ValueError, SyntaxError):
            return found if isinstance(found := parse(cell), list) else None
    return None
