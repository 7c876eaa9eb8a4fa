"""A served model gives the local one's results, whatever its server does on the way."""

import json
import re
from itertools import count

import pytest
import transformers

from benchmarks.known_truth.citing import Recaller, log_of, study_of, tokenizer
from faithfulness_tests import Endpoint, GivenMaps, QuestionAnswering, Study, Variant
from faithfulness_tests.engine import endpoint
from faithfulness_tests.problems import BadInput
from unit_tests.citations.server import serving
from unit_tests.hub import require_on_the_hub

pytestmark = pytest.mark.slow
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "The capital of Varnia is Tolbeck, a large city on the river Ost."
LOG = log_of("true", 4)
CALLS = 4 * (2 * 4 + 2)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_WAIT", 0.001)
    monkeypatch.delenv(endpoint.KEY, raising=False)


@pytest.fixture
def server():
    with serving(Recaller(), tokenizer()) as running:
        yield running


def served(server, log=LOG, explainers=()):
    return study_of(Endpoint(server.url, "lm"), log, explainers)


def troubled():
    """It gives a 429, a 500 and a cut reply in turn, each after some good ones."""
    turns = count()
    return lambda _: {2: (429, {}), 5: (500, {}), 8: "cut"}.get(next(turns) % 9)


@pytest.fixture(scope="module")
def small():
    require_on_the_hub(SMALL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(SMALL)


def test_a_real_models_falls_equal_the_local_ones_through_every_mishap(judge, small):
    model, its_tokenizer = small
    passages = [CAPITAL, "Zoë lives in 東京 🙂."]
    row = {"context": passages, "question": "Where?", "response": "It is Tolbeck [1]. Zoë is in 東京 🙂.[2]"}
    log = [row, row | {"context": [passages[0] * 20, passages[1]]}]

    def judged(build, data):
        variants = [Variant("lm", build, pretrained=True)]
        return judge(Study(task=QuestionAnswering(its_tokenizer), data=data, variants=variants))

    local = judged(model, log[:1]).citations
    with serving(model, its_tokenizer) as server:
        server.mishap = troubled()
        server.longest = 200
        results = judged(Endpoint(server.url, SMALL), log)
    assert results.citations.fall.tolist() == pytest.approx(local.fall.tolist(), abs=1e-3)
    assert results.citations.used.tolist() == local.used.tolist() == [True, False, False, True]
    assert "1 in which the text is too long for the model (question 1)" in repr(results)


def test_the_one_command_needs_only_the_tokenizer_and_shows_no_password(project, small):
    row = {"context": [CAPITAL, "Bob lives in Oslo."], "question": "Where does Bob live?"}
    data = project.folder / "log.jsonl"
    data.write_text(json.dumps(row | {"response": "Bob lives in Oslo [2]."}))
    with serving(*small) as server:
        url = server.url.replace("//", "//ann:hunter2@") + "?token=swordfish"
        done = project.run(
            f"--faithfulness-model={SMALL}",
            f"--faithfulness-endpoint={url}",
            f"--faithfulness-data={data}",
            study="quick",
            page=True,
        )
    assert "It used 1 of 1 citations" in done.output and len(server.paid) == 4
    written = b"".join(file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert not re.search(b"hunter2|swordfish", written + done.output.encode())


def test_it_says_what_a_run_needs_and_a_stopped_run_pays_for_no_call_twice(judge, server, capfd):
    server.mishap = lambda request: (503, {}) if len(server.paid) > 15 else None
    assert not judge(served(server)).findings["complete"]
    said = re.search(r"at most (\d+) calls to \S+, of ([\d,]+) tokens", "".join(capfd.readouterr()))
    server.mishap = lambda request: None
    assert judge(served(server)).citations.query("cited").used.all()
    assert len(server.paid) == len(set(server.paid)) == CALLS == int(said[1])
    tokens = sum(len(tokenizer()(prompt)["input_ids"]) for prompt in server.paid)
    assert tokens <= int(said[2].replace(",", "")) < 2 * tokens


def test_explainers_by_removal_and_given_maps_get_their_local_scores(judge, server, capfd):
    explainers = ["occlusion", "lime", "gradients", ("first", GivenMaps([[1, 0, 0, 0]] * len(LOG)))]
    local = judge(study_of(Recaller(), LOG, explainers), criterion=["deletion"]).samples.query(
        "explainer != 'gradients'"
    )
    results = judge(served(server, explainers=explainers), no_page=False)
    assert results.findings["complete"] and "A picture is missing" not in results.report.read_text("utf-8")
    assert results.samples.score.tolist() == pytest.approx(local.score.tolist(), abs=1e-4)
    skipped = results.verdicts.query("verdict == 'skipped'").set_index(["explainer", "criterion"]).reason
    assert "no gradients" in skipped["gradients", "deletion"] and "no weights" in skipped["lime", "model_randomisation"]
    assert len(server.paid) <= int(re.search(r"at most (\d+) calls", "".join(capfd.readouterr()))[1])


def test_it_writes_its_own_answers(judge, server):
    log = [{"context": ["S1 is p20.", "S2 is p30."], "question": "where S2 is"}]
    results = judge(study_of(Endpoint(server.url, "lm"), log, ["occlusion"], longest_answer=1))
    assert results.samples.score.item() > 0.9 and server.paid[-1].endswith("where S2 is p30")


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (None, "doesn't echo.*llama.cpp's own server"),
        ((404, {"error": "This is a chat model."}), "This is a chat model.*chat APIs have none"),
        ((500, {"error": "Only no echo is supported"}), "llama.cpp's own server"),
        ((401, {}), "FAITHFULNESS_API_KEY"),
        ((500, {}), "can't be reached"),
    ],
)
def test_a_server_that_cannot_serve_is_refused_before_any_call(judge, server, mishap, cause):
    server.echoes = False
    server.mishap = lambda _: mishap
    with pytest.raises(BadInput, match=cause):
        judge(served(server))
    assert not server.paid


def test_only_its_own_key_is_sent_and_nothing_keeps_it(judge, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    judge(served(server, LOG[:1]))
    assert server.authorisations == {None}
    monkeypatch.setenv(endpoint.KEY, "sk-secret")
    server.mishap = lambda request: None if "lighthouse" in request["prompt"] else (403, {"error": "Bad key sk-secret"})
    results = judge(served(server), no_page=False)
    assert server.authorisations == {None, "Bearer sk-secret"} and "Bad key …" in repr(results)
    assert not any(b"sk-secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_another_model_behind_the_name_is_noticed_between_runs_and_within_one(judge, server):
    first = judge(served(server)).citations.fall.max()
    server.model = Recaller(0.5)
    assert judge(served(server)).citations.fall.max() != pytest.approx(first, abs=0.01)
    assert len(server.paid) == 2 * CALLS

    def swap(request):
        if len(server.paid) == 2 * CALLS + 12:
            server.model = Recaller(0.1)

    server.mishap = swap
    results = judge(served(server, log_of("true", 4, seed=1)))
    assert not results.findings["complete"] and "Another model" in repr(results)


def test_a_server_that_shifts_its_scores_gives_no_verdict(judge, server):
    """llama-cpp-python does that for a prompt without a start token, and then leaves out the token that it wrote."""
    honest = server.reply

    def shifted(request):
        status, reply = honest(request)
        echo = reply["choices"][0]["logprobs"]
        echo["tokens"].pop()
        del echo["token_logprobs"][1]
        return status, reply

    server.reply = shifted
    results = judge(served(server))
    assert not results.findings["complete"] and "shifts its scores" in repr(results)


def test_the_markers_that_it_writes_itself_are_judged(judge, server):
    written = {"choices": [{"text": "S2 is p30 [2]. S1 is p20 [2].", "finish_reason": "stop"}]}
    server.mishap = lambda request: None if request.get("echo") else (200, written)
    task = QuestionAnswering(tokenizer(), "facts {context} {question}", passage="({number}) {text}")
    log = [{"context": ["S1 is p20.", "S2 is p30."], "question": "where S2 S1 ?"}]
    table = judge(
        Study(task=task, data=log, variants=[Variant("lm", Endpoint(server.url, "lm"), pretrained=True)])
    ).citations
    assert table[["statement", "source", "cited", "used"]].to_numpy().tolist() == [
        [1, 1, False, False],
        [1, 2, True, True],
        [2, 1, False, True],
        [2, 2, True, False],
    ]
    assert "facts (2) S2 is p30. where S2 S1 ? S2 is p30. S1 is p20." in server.paid
