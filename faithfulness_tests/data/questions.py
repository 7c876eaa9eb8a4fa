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
from faithfulness_tests.data.frames import is_frame
from faithfulness_tests.data.inputs import as_one_batch, describe, each_tensor
from faithfulness_tests.data.labelled import NO_LABEL
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.data.statements import Statements, statements_of
from faithfulness_tests.data.tables import Table, not_used, of_records, read_table, stated_groups
from faithfulness_tests.data.tokens import sentence_starts
from faithfulness_tests.problems import BadInput, listing
from faithfulness_tests.store.recipes import key_of

REQUIRED = ("context", "question")
OPTIONAL = ("response", "answer", "answers", "citations")
NUMBERED = "[{number}] {text}"
LABEL = re.compile(r"^[ \t]*\[(\d+)\]", re.M)  # that opens a passage
PYTHON_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
BETWEEN_PASSAGES = "\n\n"


@dataclass(frozen=True)
class Question:
    """It is one sample: a question, and one statement of its answer."""

    text: str
    sources: tuple[str, ...]  # the context's sentences or passages, each with the space after it
    has_passages: bool = False
    response: str | None = None  # without its markers. None leaves it to the model
    answers: tuple[str, ...] = ()  # any of them is right
    statements: Statements | None = None  # of the response
    number: int = 0  # the question's place in the data
    statement: int | None = None  # None draws one of those that the model writes

    def context(self, kept: Sequence[int]) -> tuple[str, list[int]]:
        """Returns the context that has only the `kept` sources, and where each of them begins in it."""
        parts = [self.sources[number] for number in kept]
        starts = np.cumsum([0, *map(len, parts)])[:-1].tolist()
        return "".join(parts).rstrip(), starts


@dataclass(eq=False, kw_only=True)
class Questions(Samples):
    """Holds the questions as they are before any model is known. One token stands for each source."""

    rows: Sequence[Question]
    question_names: Sequence[str]
    cites: bool = False  # whether its passages are numbered, for answers to cite them
    blank_token: int | None = None  # from which a method with a baseline starts
    longest_answer: int = 0  # that a model may write, in tokens
    seed: int = 0

    @property
    def has_statements(self) -> bool:
        """Tells whether any question has several samples."""
        return len(self.rows) > len(self.question_names)

    def row_of(self, index: int) -> int:
        return self.rows[index].number

    def part_of_row(self, index: int) -> int | None:
        return (self.rows[index].statement or 0) + 1 if self.has_statements else None

    def first_of_each(self, indices: np.ndarray) -> np.ndarray:
        """Returns the first sample of each of these samples' questions, in their order."""
        firsts = [index - (self.rows[index].statement or 0) for index in indices.tolist()]
        return np.array(list(dict.fromkeys(firsts)), dtype=int)

    def inputs(self, index: int, kept: Sequence[int]) -> dict[str, Any]:
        """Makes a batch of one, whose context has only the `kept` sources. `sources` has each token's, or KEPT."""
        numbers = torch.tensor([list(kept)], dtype=torch.long)
        row = self.rows[index]
        texts = self.texts(index, kept, row.statements, row.statement or 0)
        return {"input_ids": numbers, "sources": numbers.clone()} | texts

    def texts(self, index: int, kept: Sequence[int], statements: Statements | None, number: int) -> dict[str, Any]:
        """`number` is that of the sample's statement."""
        row = self.rows[index]
        cited = statements.cited[number] if statements else ()
        texts = {
            "index": row.number,
            "sample": index,
            "question": row.text,
            "context": [row.sources[source].strip() for source in kept],
            "response": statements.texts[number] if statements else None,
            "before": statements.text[: statements.starts[number]] if statements else "",
            "cited": [source + 1 in cited for source in kept],
        }
        return {name: [value] for name, value in texts.items()}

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


def open_questions(data: Any, groups: Sequence[Any] | None, passage: str | None = None) -> Questions:
    """`passage` is the template of a numbered passage. Without it, they are numbered if the answers cite any."""
    table = _table(data)
    if not table.rows:
        raise BadInput(f"{data} has a header, but no rows.")
    if groups is not None and len(groups) != len(table.rows):
        raise BadInput(f"The task has {len(groups)} `groups`. Give one for each of the {len(table.rows)} questions.")
    has_responses = any(cells.get("response") for cells in table.rows)
    questions = [
        _question(cells, origin, has_responses) for cells, origin in zip(table.rows, table.origins, strict=True)
    ]
    is_citing = [any(question.statements.cited) for question in questions if question.statements]
    cites = any(is_citing) if has_responses else passage is not None
    if cites or passage:
        questions = [_numbered(question, passage or NUMBERED) for question in questions]
    question_names = [origin.rpartition(", ")[2] for origin in table.origins]
    stated = list(map(stated_groups, table.rows)) if groups is None else [((group,),) for group in np.asarray(groups)]

    rows = []
    names = []
    for number, (question, name) in enumerate(zip(questions, question_names, strict=True)):
        count = len(question.statements.starts) if question.statements else 1
        for statement in range(count):
            rows.append(replace(question, number=number, statement=statement if has_responses else None))
            names.append(f"{name}, statement {statement + 1}" if count > 1 else name)
    contents: list[Any] = [[row.text, row.sources, row.response, row.answers] for row in questions]
    if cites:
        contents += [[row.statements.cited, row.statements.gaps] for row in questions if row.statements]
    return Questions(
        title=Path(data).name if isinstance(data, str | PathLike) else "the study's own data",
        fingerprint=key_of({"questions": contents}),
        groups=linked([[*stated[row.number], row.sources] for row in rows]),  # one context makes a group too
        sizes=np.arange(len(rows)),
        copies=len(questions) - len({(row.text, row.sources) for row in questions}),
        names=names,
        caveats=not_used(table.unused(*REQUIRED, *OPTIONAL)) | _unread_markers(questions, question_names),
        varies=False,
        rows=rows,
        question_names=question_names,
        cites=cites,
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
    if is_frame(data):
        data = data.to_dict("records")
    is_indexed = isinstance(data, Sequence) or hasattr(data, "features")  # as a Dataset of Hugging Face has
    records = [data[index] for index in range(len(data))] if is_indexed else []
    if not records or not all(isinstance(record, Mapping) for record in records):
        raise BadInput(
            f"`data` is {describe(data)}. Give a table's path, or a list of dicts that have a context and a question."
        )
    numbered = [(f"question {index}", dict(record)) for index, record in enumerate(records)]
    return of_records("The data", numbered, REQUIRED)


def _question(cells: dict[str, str], origin: str, has_responses: bool) -> Question:
    for column in REQUIRED:
        if not cells.get(column):
            raise BadInput(f"{origin} has no {column}. Fill it in, or remove the row.")
    response = cells.get("response", "")
    has_column = cells.get("citations", "") != ""
    passages = _passages(cells["context"], origin)
    if passages is None and (has_column or any(statements_of(response).cited)):
        passages = _labelled_passages(cells["context"])
    if passages is None:
        sources = sentences_of(cells["context"])
    elif passages and all(isinstance(passage, str) and passage.strip() for passage in passages):
        sources = tuple(passage.strip() + BETWEEN_PASSAGES for passage in passages)
    else:
        raise BadInput(f"{origin} has a list as its context. Each entry must be a passage's text, and none be empty.")
    answers = _right_answers(cells.get("answer") or cells.get("answers", ""), origin)
    question = Question(cells["question"], sources, bool(passages), answers=answers)
    if not has_responses:
        return question
    statements = statements_of(response, reads_markers=question.has_passages)
    if has_column:
        statements = _with_stated_citations(statements, cells["citations"], question, origin)
    return replace(question, response=statements.text, statements=statements)


def _labelled_passages(context: str) -> list[str] | None:
    """Cuts a text whose lines open with [1], [2] and so on."""
    labels = list(LABEL.finditer(context))
    if not labels or labels[0].start() or [int(label[1]) for label in labels] != list(range(1, len(labels) + 1)):
        return None
    return [context[start:end] for start, end in pairwise([*(label.start() for label in labels), len(context)])]


def _with_stated_citations(statements: Statements, cell: str, question: Question, origin: str) -> Statements:
    """A flat list of numbers is about the whole answer, which is then one statement."""
    stated = _structure(cell if cell.startswith("[") else f"[{cell}]", f"{origin}: its citations")
    is_flat = isinstance(stated, list) and not any(isinstance(entry, list) for entry in stated)
    lists = [stated] if is_flat else stated or [None]
    if not all(isinstance(numbers, list) and all(type(number) is int for number in numbers) for numbers in lists):
        raise BadInput(
            f"{origin} has the citations {cell[:80]}. List the passages' numbers, from 1: as [1, 3] for the whole "
            "answer, or as [[1], [], [2, 3]] for each statement."
        )
    if any(lists) and not question.has_passages:
        raise BadInput(f"{origin} has citations, and its context is one text. Give it as a list of passages.")
    if any(0 in numbers for numbers in lists):
        raise BadInput(f"{origin} has the citations {cell[:80]}, which hold a 0. Count the passages from 1.")
    if not any(lists):
        return replace(statements, cited=((),) * len(statements.starts))
    if is_flat:
        statements = replace(statements, starts=(0,))
    if len(lists) != len(statements.starts):
        beginnings = listing((repr(text[:30]) for text in statements.texts), 12)
        raise BadInput(f"{origin} has citations for {len(lists)} statements. Its response has these: {beginnings}.")
    return replace(statements, cited=tuple(tuple(sorted(set(numbers))) for numbers in lists))


def _numbered(question: Question, template: str) -> Question:
    """A passage's number is a part of its text, so it keeps that when another is left out."""
    has_labels = all(source.startswith(f"[{number}]") for number, source in enumerate(question.sources, 1))
    if not question.has_passages or (has_labels and template == NUMBERED):
        return question
    sources = []
    for number, source in enumerate(question.sources, 1):
        passage = template.replace("{number}", str(number)).replace("{text}", source.strip())
        sources.append(passage if passage[-1].isspace() else passage + BETWEEN_PASSAGES)
    return replace(question, sources=tuple(sources))


def _unread_markers(questions: list[Question], names: list[str]) -> dict[str, str]:
    unread = []
    for question, name in zip(questions, names, strict=True):
        if not question.has_passages and any(statements_of(question.response or "").cited):
            unread.append(name)
    text = (
        f"{len(unread):,} response(s) hold markers, but their context is one text: {listing(unread, 3)}. To have the "
        "citations judged, give it as a list of passages."
    )
    return {"Citations not judged": text} if unread else {}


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
