"""A language model's answer: its probability against the models' own losses, and what is left out."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from torch.nn.utils.rnn import pad_sequence

from benchmarks.known_truth import answering
from faithfulness_tests import GivenMaps, QuestionAnswering, Study, Variant, run
from faithfulness_tests.data.questions import open_questions, sentences_of
from faithfulness_tests.engine import answered, answerers
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.features.removals import without
from faithfulness_tests.harness.published import published_study
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import experiment_of, judged, result
from unit_tests.hub import require_on_the_hub

ROWS = [
    {"context": "Ann is in Rome. Bob is in Oslo. It rains {question} now.", "question": "Where is {context} Bob?"},
    {"context": ["One passage, of two. Sentences.", "Another"], "question": "Why?"},
]
CHAT = (
    "<s>{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}{% if add_generation_prompt %}[bot]{% endif %}"
)
KINDS = ("llama", "gpt2", "t5", "bert")


def tokenizer(kind="llama", **options):
    """A token for each byte."""
    tokens = ["<pad>", "</s>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    own = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
    own.pre_tokenizer, own.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    single = {"llama": "<s> $A", "gpt2": "$A", "t5": "$A </s>"}.get(kind, "<s> $A </s>")
    own.post_processor = processors.TemplateProcessing(single, "<s> $A </s> $B:1 </s>:1", [("<s>", 2), ("</s>", 1)])
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (kind == "bert")]
    special = {"pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>", "model_input_names": names}
    return hf.PreTrainedTokenizerFast(tokenizer_object=own, **special, **options)


def network(kind, longest=256):
    torch.manual_seed(0)
    ids = {"vocab_size": 259, "pad_token_id": 0, "eos_token_id": 1}
    sizes = ids | {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": longest, "initializer_range": 0.5}
    if kind == "t5":
        config = hf.T5Config(d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2, decoder_start_token_id=0, **ids)
        return hf.T5ForConditionalGeneration(config).eval()
    if kind == "gpt2":
        config = hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=longest, initializer_range=0.5, **ids)
        return hf.GPT2LMHeadModel(config).eval()
    if kind == "llama":
        return hf.LlamaForCausalLM(hf.LlamaConfig(**sizes)).eval()
    return (hf.BertForMaskedLM if kind == "masked" else hf.BertForQuestionAnswering)(hf.BertConfig(**sizes)).eval()


def opened(folder, kind, rows=ROWS, explainer="occlusion", task=None, model=None):
    variant = Variant("lm", model or network(kind), explainers=[explainer], pretrained=True)
    study = Study(task=task or QuestionAnswering(tokenizer(kind)), data=rows, variants=[variant])
    return result(experiment_of(study, folder), trained, next(iter(study.explanations)))


def inputs_of(model, index):
    return model.split.load(np.array([index]))[0]


@torch.no_grad()
def own_loss(model, inputs):
    """The mean over the answer's tokens, or the sum over a span's two ends."""
    tokens, answer = inputs["input_ids"], inputs["answer_ids"]
    if hasattr(model, "qa_outputs"):
        more = {name: inputs[name] for name in ("token_type_ids",) if name in inputs}
        return 2 * float(model(tokens, start_positions=answer[:, 0], end_positions=answer[:, 1], **more).loss)
    if model.config.is_encoder_decoder:
        return float(model(tokens, labels=answer).loss)
    return float(model(torch.cat([tokens, answer], 1), labels=torch.cat([0 * tokens - 100, answer], 1)).loss)


def require_own_losses(model, side):
    alone = [inputs_of(model, index) for index in (0, 1)]
    batch = {
        name: pad_sequence([own[name][0] for own in alone], True, 0, side)
        for name in ("input_ids", "attention_mask", "token_type_ids")
        if name in alone[0]
    }
    batch["answer_ids"] = pad_sequence([own["answer_ids"][0] for own in alone], True, -100)
    wanted = [-own_loss(model.model, own) for own in alone]
    assert not batch["attention_mask"].all()
    with torch.no_grad():
        assert [float(model.engine.forward(own)) for own in alone] == pytest.approx(wanted, abs=1e-4)
        batch["in_statement"] = batch["answer_ids"] >= 0
        assert model.engine.forward(batch)[:, 0].tolist() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("kind", "side"), [*((kind, "right") for kind in KINDS), ("gpt2", "left")])
def test_the_target_is_the_models_own_loss_alone_and_in_a_padded_batch(tmp_path, kind, side):
    rows = [row | {"response": text} for row, text in zip(ROWS, ("in Oslo", "Another"), strict=True)]
    model = opened(tmp_path, kind, [rows[0], rows[1] | {"response": "two"}])
    require_own_losses(model, side)
    if kind != "bert":
        assert tokenizer().decode(inputs_of(model, 0)["answer_ids"][0]) == " " * (kind != "t5") + "in Oslo"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small", "distilbert/distilbert-base-cased-distilled-squad"],
)
def test_the_one_command_takes_each_kind_of_published_model(tmp_path, name):
    require_on_the_hub(name)
    rows = [{"context": "Ann lives in Rome. Bob lives in Oslo. It rains.", "question": "Where does Bob live?"}, ROWS[1]]
    (file := tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    study = published_study(name, [], file)
    assert [found.explainer.name for found in study.explanations.values()] == ["gradients", "attention", "occlusion"]
    experiment = experiment_of(study, tmp_path)
    for explanation in study.explanations:
        model = result(experiment, trained, explanation)
        [batch] = model.batches(np.array([0]))
        [cut] = model.split.cut([0], batch.inputs)
        assert "Oslo" in batch.inputs["response"][0]
        weights = cut.pooled(batch.masks["attribution"].values)
        assert weights.min() > 0 if explanation.endswith("attention") else weights.argmax() == 1, explanation
    require_own_losses(model, "right")


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_the_model_answers_greedily_and_once_whatever_its_own_settings(tmp_path, kind, monkeypatch):
    lm, calls = network(kind), []
    lm.generation_config.update(do_sample=True, num_beams=2, repetition_penalty=5.0)
    monkeypatch.setattr("faithfulness_tests.tasks.answering.task.LONGEST_ANSWER", 6)
    model = opened(tmp_path, kind, model=lm)
    inputs = inputs_of(model, 0)
    tokens, answer = inputs["input_ids"], inputs["answer_ids"]
    logits = lm(tokens, labels=answer).logits if kind == "t5" else lm(torch.cat([tokens, answer], 1)).logits[:, -7:-1]
    assert logits.argmax(2).tolist() == answer.tolist()
    assert model.split.samples.answer(0).remark in (answerers.CUT_SHORT, "")
    again = opened(tmp_path, kind, model=lm)
    monkeypatch.setattr(answered.Answered, "_answered", lambda *given: calls.append(given))
    assert (inputs_of(again, 0)["answer_ids"].tolist(), calls) == (answer.tolist(), [])
    assert len(list(tmp_path.rglob("*.measurement"))) == 1


def prompts(model, *removed):
    seen, [cut] = [], model.split.cut([0], inputs_of(model, 0))
    with model.model.register_forward_pre_hook(lambda _, __, named: seen.append(named["input_ids"]), with_kwargs=True):
        for features in removed:
            model.engine.outputs([without(cut, np.array(features))])
    return [tokenizer().decode(tokens[0]) for tokens in seen]


@pytest.mark.parametrize(
    ("chat", "prompt", "frame"),
    [
        (None, "{question}|{context}|", "<s>Where is {context} Bob?|%s| x"),
        (None, "<s>{context}|{question}", "<s>%s|Where is {context} Bob? x"),
        (CHAT, "{context}|{question}", "<s>[user]%s|Where is {context} Bob?[bot]x"),
        (CHAT, "<s>{context}|{question}\n", "<s>%s|Where is {context} Bob?\nx"),
    ],
)
def test_a_removed_sentence_is_left_out_of_a_prompt_that_has_one_start_token(tmp_path, chat, prompt, frame):
    task = QuestionAnswering(tokenizer(chat_template=chat), prompt)
    model = opened(tmp_path, "llama", [ROWS[0] | {"response": "xy"}], task=task)
    contexts = ["Ann is in Rome. It rains {question} now.", "Bob is in Oslo.", ""]
    assert prompts(model, [1], [0, 2], [0, 1, 2]) == [frame % context for context in contexts]


def test_a_span_is_followed_as_other_sentences_go_and_is_impossible_without_its_own(tmp_path):
    model = opened(tmp_path, "bert", [ROWS[0] | {"response": "Oslo"}])
    [cut] = model.split.cut([0], inputs_of(model, 0))
    [shorter] = cut.features.remove(cut, without(cut, np.array([0])).keep, "drop")
    start, end = shorter["answer_ids"][0]
    assert tokenizer().decode(shorter["input_ids"][0, start : end + 1]).strip() == "Oslo"
    assert float(model.engine.outputs([without(cut, np.array([1]))])[0].exp()) < 1e-12


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_attention_is_the_rows_that_predict_the_answer_without_the_first_token(tmp_path, kind):
    task = QuestionAnswering(tokenizer(kind), "{context} {question}")
    model = opened(tmp_path, kind, [ROWS[0] | {"response": "xyz"}], "attention", task)
    [batch] = model.batches()
    tokens, answer, sources = (batch.inputs[name] for name in ("input_ids", "answer_ids", "sources"))
    model.model.set_attn_implementation("eager")
    for part in (model.model.encoder, model.model.decoder) if kind == "t5" else ():
        part.set_attn_implementation("eager")
    if kind == "t5":
        rows = model.model(tokens, labels=answer, output_attentions=True).cross_attentions[-1]
    else:
        rows = model.model(torch.cat([tokens, answer], 1), output_attentions=True).attentions[-1]
        rows = rows[:, :, tokens.shape[1] - 1 : -1, : tokens.shape[1]]
        assert sources[0, 0] < 0
    found = batch.masks["attribution"].values.flatten()
    assert found.tolist() == pytest.approx((rows.mean((1, 2)) * (sources >= 0)).flatten().tolist(), abs=1e-5)


def test_gradients_are_the_norms_at_the_prompts_embeddings_and_logits_are_only_the_answers(tmp_path):
    model, widths = opened(tmp_path, "llama", [ROWS[0] | {"response": "xyz"}], "gradients"), []
    with model.model.lm_head.register_forward_hook(lambda _, __, logits: widths.append(logits.shape[1])):
        [batch] = model.batches()
    tokens, answer, sources = (batch.inputs[name] for name in ("input_ids", "answer_ids", "sources"))
    embedded = model.model.get_input_embeddings()(torch.cat([tokens, answer], 1)).detach().requires_grad_()
    model.model(inputs_embeds=embedded, labels=torch.cat([0 * tokens - 100, answer], 1)).loss.backward()
    wanted = embedded.grad[:, : tokens.shape[1]].norm(dim=2) * (sources >= 0)
    assert batch.masks["attribution"].values.flatten().tolist() == pytest.approx(wanted[0].tolist(), rel=1e-3)
    assert set(widths) == {answer.shape[1]}


@pytest.mark.parametrize(
    "sentences",
    [
        ["今天下雨。", "我们回家了！", "你呢？"],
        ["बारिश हुई। ", "हम घर गए।"],
        ["أمطرت السماء. ", "عدنا إلى البيت؟ ", "نعم."],
        ["it rained. ", "we left."],
        ["He paid 3.5 dollars in the U.S. Army.\n\n", "A heading\n\n", "😀 So."],
    ],
)
def test_sentences_are_cut_in_any_script(sentences):
    assert list(sentences_of("".join(sentences))) == sentences


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_json", "with a byte-order mark"])
def test_a_table_reads_alike_however_it_was_saved(tmp_path, save):
    rows = [{"context": ["It's “one”.", 'A "second",\nlong.'], "question": "Why?", "answer": "1"}] * 2
    file = tmp_path / ("questions.parquet" if save == "to_parquet" else "questions.txt")
    if save.startswith("to_"):
        getattr(pd.DataFrame(rows), save)(file, **({"orient": "records"} if save == "to_json" else {}))
    else:
        file.write_text("\r\n".join(map(json.dumps, rows)) + "\r\n", "utf-8-sig", newline="")
    found = open_questions(file, None)
    assert (found.rows, found.copies, found.groups.tolist()) == (open_questions(rows, None).rows, 1, [0, 0])
    assert found.inputs(0, [0, 1])["context"] == [rows[0]["context"]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rows": [{"context": "A. B."}]}, "needs context, question"),
        ({"rows": [ROWS[0], {"context": "A. B.", "question": ""}]}, "question 1 has no question"),
        ({"rows": [{"context": [{"text": "A"}], "question": "Why?"}]}, "Each entry must be a passage's text"),
        ({"rows": [("text", 1)]}, "a list of dicts"),
        ({"kind": "masked"}, "isn't causal"),
        ({"kind": "bert", "task": QuestionAnswering(tokenizer("bert"), "{context}{question}")}, "Leave out the task's"),
        ({"model": answering.Reader(), "task": QuestionAnswering(answering.tokenizer())}, "a `response` column"),
    ],
)
def test_bad_input_is_named(tmp_path, given, message):
    with pytest.raises(BadInput, match=message):
        opened(tmp_path, **{"kind": "llama"} | given)


def test_a_prompt_needs_both_fields():
    with pytest.raises(BadInput, match="It must hold"):
        QuestionAnswering(tokenizer(), "Answer {question}")


def test_another_prompt_or_tokenizer_is_another_key(tmp_path):
    tasks = [(tokenizer(), None), (tokenizer(), "{context}{question}"), (tokenizer(chat_template=CHAT), None)]
    tasks += [(tokenizer("gpt2"), None), (tokenizer(), None)]
    stored = []
    for task in tasks:
        opened(tmp_path, "llama", [ROWS[0] | {"response": "x"}], task=QuestionAnswering(*task))
        stored.append(len(list(tmp_path.rglob("*.measurement"))))
    assert stored == [1, 2, 3, 4, 4]


@pytest.fixture(scope="module")
def world():
    torch.manual_seed(0)
    return answering.planted(40, 1)


def test_lime_removes_whole_sentences_and_runs_each_set_once(tmp_path, world):
    row = {"context": "n1 is p1 . n2 is p2 . n2 likes p3 .", "question": "where n2 ?", "response": "p2"}
    model, seen = opened(tmp_path, "", [row], "lime", world.task, world.model), Counter()

    def count(_, __, named):
        seen.update([answering.tokenizer().decode(named["input_ids"][0])])

    with model.model.register_forward_pre_hook(count, with_kwargs=True):
        [batch] = model.batches()
    [cut], mask = model.split.cut([0], batch.inputs), batch.masks["attribution"]
    assert (len(seen), mask.accounts.passes, cut.pooled(mask.values).argmax()) == (8, 8, 1)
    assert seen["facts n1 is p1 . n2 likes p3 . where n2 ?"] == 1


def test_a_run_ranks_logged_citations_and_names_what_it_leaves_out(tmp_path, world, monkeypatch):
    first, lm = world.data[0], world.model
    odd = [
        first | {"context": " ".join([first["context"]] * 4)},
        first | {"context": f"{first['question'].split()[1]} is {first['answer']} ."},
        first | {"response": ""},
        first | {"response": "likes"},  # as unlikely with the context as without
    ]
    rows = [*odd, *world.data[1:]]
    (file := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cited = [
        [float(f"{row['question'].split()[1]} is" in each) for each in sentences_of(row["context"])] for row in rows
    ]

    def retriever(inputs):
        return [np.array([len(text) for text in context]) for context in inputs["context"]]

    explainers = ["occlusion", ("cited", GivenMaps(cited)), ("retriever", GivenMaps(retriever))]
    words = answering.tokenizer()
    words.model_max_length = 100
    study = Study(
        task=QuestionAnswering(words, answering.PROMPT),
        data=file,
        variants=[Variant("lm", lm, explainers=explainers, pretrained=True)],
        criteria=["deletion"],
    )
    passes, forward = Counter(), answering.Reader.forward

    def counted(self, input_ids):
        passes.update([repr(input_ids.tolist())])
        return forward(self, input_ids)

    monkeypatch.setattr(answering.Reader, "forward", counted)
    results = run(study, store=tmp_path / "store", report=tmp_path / "report", no_page=True)
    [left_out], ranking = results.findings["left_out"], results.ranking.set_index("explainer")
    whys = answerers.TOO_LONG, answered.ONE_SOURCE, answerers.EMPTY, answered.KNOWN
    assert left_out["reasons"] == {why: [f"line {number}"] for number, why in enumerate(whys, 1)}
    assert "4 of 43 questions: 1 in which the text is too long for the model (line 1)" in str(results)
    assert results.findings["right_answers"] == [{"variant": "lm", "samples": 41, "of": 43}]
    assert set(results.samples["index"]) == set(range(4, 43))
    assert ranking["rank"].to_dict() == {"occlusion": 1, "cited": 1, "words shared with the answer": 2, "retriever": 3}
    assert dict(zip(results.verdicts.explainer, results.verdicts.verdict, strict=True)) == {
        "occlusion": "pass", "cited": "pass", "retriever": "fail",
    }  # fmt: skip
    with_removals = [count for tokens, count in passes.items() if 8 < tokens.count(",") < 35]
    assert (len(with_removals) > 500, max(with_removals)) == (True, 1)


def test_occlusion_is_the_fall_in_the_answers_log_odds(tmp_path, world):
    model = opened(tmp_path, "", world.data[:1], "occlusion", world.task, world.model)
    [batch], row = model.batches(), world.data[0]

    def log_odds(context):
        tokens = answering.tokenizer()(answering.PROMPT.format(**row | {"context": context}), return_tensors="pt")
        logits = world.model(tokens["input_ids"])[0, -1].detach().double()
        probability = float(logits.softmax(0)[answering.VOCABULARY.index(row["response"])])
        return math.log(probability / (1 - probability))

    parts = sentences_of(row["context"])
    wanted = [log_odds(row["context"]) - log_odds("".join(parts[:k] + parts[k + 1 :])) for k in range(len(parts))]
    [cut] = model.split.cut([0], batch.inputs)
    assert cut.pooled(batch.masks["attribution"].values) == pytest.approx(wanted, abs=0.01)


def test_a_batch_knows_its_samples_names(tmp_path, world):
    batches = opened(tmp_path, "", world.data[:2], "occlusion", world.task, world.model).batches()
    assert [(batch.names, batch.indices.tolist()) for batch in batches] == [
        (["question 0"], [0]),
        (["question 1"], [1]),
    ]


def test_a_span_gives_its_sentence_away_so_scrambled_weights_cannot_fail_an_honest_map(tmp_path):
    def holding_the_answer(model, inputs, classes):
        return [torch.arange(len(inputs["context"][0])) == inputs["sources"][0, inputs["answer_ids"][0, 0]]]

    def after_a_call(model, inputs, classes):
        model(inputs["input_ids"])
        return holding_the_answer(model, inputs, classes)

    model = network("bert")
    model.qa_outputs.weight.data *= 10  # so that it is sure of a span
    rows = [{"context": f"Ann has {k}. Bob has {3 * k}. Cy has {k * k}. So.", "question": "Who?"} for k in range(30)]
    explainers = ["occlusion", ("called", after_a_call), ("copied", holding_the_answer)]
    variant = Variant("lm", model, explainers=explainers, pretrained=True)
    experiment = experiment_of(
        Study(task=QuestionAnswering(tokenizer("bert")), data=rows, variants=[variant]), tmp_path
    )
    honest, called, copied = (judged(experiment, name, "model_randomisation") for name in experiment.study.explanations)
    assert [each.verdict for each in (honest, called, copied)] == ["inconclusive", "fail", "fail"]
    assert "depend only on the input" in called.reason
    assert "never calls the model" in copied.reason
