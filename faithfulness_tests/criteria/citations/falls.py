"""How far each statement's log-probability falls without each passage. A question of n takes 2n + 2 passes at most."""

import json
import math
from bisect import bisect_right
from dataclasses import replace
from typing import Any, cast

import numpy as np

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.needs import Citing
from faithfulness_tests.criteria.shortcuts import FEWEST_SAMPLES, checked_shortcuts
from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.questions import Questions
from faithfulness_tests.data.tokens import WORD
from faithfulness_tests.engine.answered import Answered
from faithfulness_tests.engine.answerers import Answer
from faithfulness_tests.experiments.experiment import PRETRAINED_SAMPLES
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.words import CITATIONS

QUESTIONS_AT_ONCE = 4  # in one job, on a CPU
UNLIKELY = math.log(0.001)  # a token's log-probability
Row = dict[str, Any]


def asked_questions(trial: Trial) -> np.ndarray:
    """Return the first statement of each question that is measured. Here `samples` counts questions."""
    split = trial.split
    questions = cast(Questions, split.samples)
    firsts = questions.first_of_each(np.arange(len(questions.rows)))
    return replace(split, test=firsts).drawn[: trial.study.samples or PRETRAINED_SAMPLES]


@measurement("citation falls", 2, cost=0.5, of_model=True)
def falls(model: TrainedModel, questions: np.ndarray) -> dict[str, Any]:
    """`questions` are the first samples of some questions."""
    split = model.split
    samples = cast(Answered, split.samples)
    if not samples.answerer.takes_a_prompt:
        raise NotApplicable("An extractive model writes no statements, so it has no citations to judge.")
    requests = []
    described = []
    for index in questions.tolist():
        if why := samples.answer(index).why_left_out:
            described.append(_about(samples, index) | {"why_left_out": why, "statements": []})
            continue
        [cut] = split.cut([index], split.load(np.array([index]))[0])
        alone = np.eye(cut.count, dtype=bool)
        keep = np.vstack([np.ones(cut.count, dtype=bool), ~alone, alone])
        requests.append(Removals(cut, keep[keep.any(1)]))  # the answer has brought its scores without any context
    engine = model.engine.unrounded()  # a fall is held against a bound, and no mean would even out its rounding
    for request, scores in zip(requests, engine.token_scores(requests), strict=True):
        by_kept = {keep.tobytes(): row.double().numpy() for keep, row in zip(request.keep, scores, strict=True)}
        described.append(_of_question(samples, request.cut.index, by_kept))
    return {"described": json.dumps(described), "shortcuts": np.array(sorted(engine.shortcuts), dtype=str)}


def _in_pieces(trial: Trial) -> dict[str, Any]:
    questions = asked_questions(trial)
    size = room_on(trial.split.device, QUESTIONS_AT_ONCE).rows
    shortcuts = checked_shortcuts(trial, measured=questions[:FEWEST_SAMPLES])
    pieces = []
    for start in range(0, len(questions), size):
        pieces.append(falls(trial, questions=questions[start : start + size], shortcuts=shortcuts))
    available = len(cast(Questions, trial.split.samples).question_names)
    measured = replace(trial.split, test=questions, held_out=questions if len(questions) < available else None)
    return {"pieces": pieces, "identity": measured.identity() | {"questions": available}}


@measurement(CITATIONS, 2, cost=0.01, given=_in_pieces, needs=[Citing], of_model=True, says_whose=True)
def joined_falls(pieces: list[dict[str, Any]], identity: dict[str, Any]) -> dict[str, Any]:
    described = []
    for piece in pieces:
        if "skipped" in piece:
            return identity | {"skipped": piece["skipped"]}
        described += json.loads(str(piece["described"]))
    answers = json.dumps(sorted(described, key=lambda row: row["index"]))
    return identity | {"answers": answers, "shortcuts": pieces[0]["shortcuts"]}


def _about(samples: Answered, index: int) -> Row:
    row = samples.rows[index]
    about = {"index": index, "name": samples.question_names[row.number], "group": int(samples.groups[index])}
    passages = [source.strip() for source in row.sources]
    return about | {"question": row.text, "passages": passages, "is_logged": row.response is not None}


def _of_question(samples: Answered, index: Any, by_kept: dict[bytes, np.ndarray]) -> Row:
    """`by_kept` has each token's log-probability, by the sources that were kept."""
    row = samples.rows[index]
    answer = samples.answer(index)
    statements = samples.statements(index, answer)
    alone = np.eye(len(row.sources), dtype=bool)
    nothing = np.array(answer.without_context)
    by_kept = by_kept | {np.zeros(len(alone), dtype=bool).tobytes(): nothing}
    whole = by_kept[np.ones(len(alone), dtype=bool).tobytes()]
    token_falls = np.array([whole - by_kept[(~kept).tobytes()] for kept in alone])
    token_gains = np.array([by_kept[kept.tobytes()] - nothing for kept in alone])
    statement_of_token = samples.statement_of_token(index, answer)
    words = _new_words(row.text, answer)

    described = []
    for number, (text, cited) in enumerate(zip(statements.texts, statements.cited, strict=True)):
        tokens = statement_of_token == number
        its_words = words * tokens
        # A word that the model would write without any context rests on no passage, though others may mislead it.
        word_gains = its_words @ (whole - nothing)
        falls_by_source = {
            "fall": token_falls[:, tokens].sum(1),
            "word_fall": np.minimum(token_falls @ its_words.T, word_gains).max(1, initial=0),
            "gain_alone": token_gains[:, tokens].sum(1),
            "word_gain_alone": np.minimum(token_gains @ its_words.T, word_gains).max(1, initial=0),
        }
        statement = {"text": text, "cited": list(cited), "gain": float((whole - nothing)[tokens].sum())}
        described.append(statement | {name: values.tolist() for name, values in falls_by_source.items()})

    # The model had just written a marker there, and is now asked about the token without it.
    after_a_marker = [bisect_right(answer.ends, gap) for gap in statements.gaps]
    as_written = np.delete(whole, [token for token in after_a_marker if token < len(whole)])
    likelihood = {"tokens": len(as_written), "unlikely": int((as_written < UNLIKELY).sum())}
    return _about(samples, index) | likelihood | {"why_left_out": "", "statements": described}


def _new_words(question: str, answer: Answer) -> np.ndarray:
    """Mark the tokens of each of the answer's words that the question doesn't have, as [words, tokens]."""
    asked = set(WORD.findall(question.casefold()))
    ends = np.array(answer.ends)
    words = []
    for word in WORD.finditer(answer.text):
        if word[0][0].isalnum() and word[0].casefold() not in asked:
            words.append((ends > word.start()) & (ends <= word.end()))
    return np.array(words, dtype=float).reshape(-1, len(ends))
