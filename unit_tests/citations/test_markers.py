"""Markers and statements, as systems write them."""

import json

import pandas as pd
import pytest

from faithfulness_tests.data.questions import open_questions
from faithfulness_tests.data.statements import statements_of
from faithfulness_tests.problems import BadInput

ROW = {"context": ["One.", "Two.", "Three."], "question": "Why?"}


def read(answer):
    statements = statements_of(answer)
    return list(zip(statements.texts, map(list, statements.cited), strict=True))


@pytest.mark.parametrize(
    ("marker", "numbers"),
    [
        ("[2]", [2]),
        ("[1][3]", [1, 3]),
        ("[1] [3]", [1, 3]),
        ("[1], [3]", [1, 3]),
        ("[1, 3]", [1, 3]),
        ("[1-3]", [1, 2, 3]),
        ("[1–3]", [1, 2, 3]),
        ("[^2]", [2]),
        ("【2】", [2]),
        ("【2†source】", [2]),
        ("[2](https://example.org/a.b)", [2]),
        ("[2][2]", [2]),
    ],
)
@pytest.mark.parametrize(
    "form", ["It rains {}. It pours.", "It rains{}. It pours.", "It rains.{} It pours.", "It rains. {} It pours."]
)
def test_a_marker_belongs_to_its_sentence_on_either_side_of_the_stop(form, marker, numbers):
    assert read(form.format(marker)) == [("It rains.", numbers), ("It pours.", [])]


@pytest.mark.parametrize(
    "answer",
    ["It opened in [2024].", "Take x[0] first.", "Use `items[1]` here.", "It lies in [0, 1].", "```\na [2]\n```"],
)
def test_other_brackets_are_no_markers(answer):
    assert read(answer) == [(answer, [])]


def test_each_list_item_is_one_statement():
    answer = "Reasons:\n1. Rain [1]. And hail\n2. Wind [2]\n- Snow.[3]\n\nReferences:\n[1] A book\n[2] A paper"
    assert read(answer) == [("Reasons:", []), ("1. Rain. And hail", [1]), ("2. Wind", [2]), ("- Snow.", [3])]


def test_chinese_statements():
    assert read("下雨了【1】。刮风了。【2】") == [("下雨了。", [1]), ("刮风了。", [2])]


def test_a_passage_keeps_its_number_when_another_is_left_out():
    [question] = open_questions([ROW | {"response": "It rains [3]."}], None).rows
    assert question.context([0, 2])[0] == "[1] One.\n\n[3] Three."


@pytest.mark.parametrize(
    ("stated", "cited"), [([[1], [2, 3]], ((1,), (2, 3))), ([1, 3], ((1, 3),)), ("1, 3", ((1, 3),))]
)
def test_a_column_can_state_the_citations(stated, cited):
    questions = open_questions([ROW | {"response": "It rains. It pours.", "citations": stated}], None)
    assert (questions.cites, questions.rows[0].statements.cited) == (True, cited)


@pytest.mark.parametrize(
    ("stated", "cause"), [([0, 1], "from 1"), ([[1], [2], [3]], "for 3 statements"), (["a"], "List the passages")]
)
def test_a_column_that_is_unclear_is_refused(stated, cause):
    with pytest.raises(BadInput, match=cause):
        open_questions([ROW | {"response": "It rains. It pours.", "citations": stated}], None)


def test_markers_without_passages_are_not_passed_over_in_silence():
    questions = open_questions([{"context": "One. Two.", "question": "Why?", "response": "It rains [1]."}], None)
    assert not questions.cites and "Citations not judged" in questions.caveats


@pytest.mark.parametrize(("name", "encoding"), [("log.csv", "utf-8-sig"), ("log.jsonl", "utf-8")])
def test_a_saved_log_equals_the_list(tmp_path, name, encoding):
    rows = [ROW | {"response": "Reasons:\n- Rain 【1】\n- Wind [2, 3]"}]
    lines = pd.DataFrame(rows).to_csv(index=False) if name.endswith("csv") else json.dumps(rows[0]) + "\n"
    (tmp_path / name).write_text(lines, encoding, newline="\r\n")
    assert open_questions(tmp_path / name, None).fingerprint == open_questions(rows, None).fingerprint
