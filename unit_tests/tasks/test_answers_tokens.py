"""An answer is scored in the model's own tokens: those that `generate` writes, and that a chat template gives."""

import json
from datetime import datetime
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pytest
import torch
import transformers as hf

from faithfulness_tests import QuestionAnswering
from faithfulness_tests.data.questions import open_questions
from faithfulness_tests.engine import answerers
from faithfulness_tests.engine.answered import _is_right
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.harness.published import published_study
from faithfulness_tests.problems import BadInput
from faithfulness_tests.targets.response import Response
from faithfulness_tests.tasks.answering.prompts import Prompter
from unit_tests.hub import require_on_the_hub
from unit_tests.tasks.test_answering import ROWS, inputs_of, network, opened, tokenizer

IDS = {"vocab_size": 259, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
GROUPED = SIZES | {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.5}
TWO_SIDES = {"d_model": 16, "init_std": 0.5, "decoder_start_token_id": 1}
for side in ("encoder", "decoder"):
    TWO_SIDES |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
FAMILIES = {
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 16},
    "qwen3": GROUPED,
    "gemma2": GROUPED,
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.5},
    "opt": SIZES | {"ffn_dim": 16, "word_embed_proj_dim": 16, "init_std": 0.5},
    "bloom": {"hidden_size": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.5},
    "gpt_neox": SIZES | {"initializer_range": 0.5},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
    "bart": TWO_SIDES,
    "mbart": TWO_SIDES,
    "m2m_100": TWO_SIDES,
    "pegasus": TWO_SIDES | {"decoder_start_token_id": 0},
}
MOST = 5  # tokens of an answer


def of_family(family):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, **IDS | FAMILIES[family])
    auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    model = auto.from_config(config).eval()
    never_written = model.get_output_embeddings().weight.data[:3]
    never_written *= 0.01  # so that the answer isn't empty
    return model


@pytest.mark.parametrize(("family", "forced"), [*((family, None) for family in FAMILIES), ("mbart", 77)])
def test_the_answer_and_its_probability_are_those_of_generate(tmp_path, monkeypatch, family, forced):
    monkeypatch.setattr("faithfulness_tests.tasks.answering.task.LONGEST_ANSWER", MOST)
    lm = of_family(family)
    lm.generation_config.update(forced_bos_token_id=forced, forced_eos_token_id=None)
    model = opened(tmp_path, "t5" if lm.config.is_encoder_decoder else "llama", ROWS[:1], model=lm)
    inputs = inputs_of(model, 0)
    skipped = forced is not None
    count = inputs["answer_ids"].shape[1]
    options = {"max_new_tokens": count + skipped, "output_logits": True, "return_dict_in_generate": True}
    written = lm.generate(inputs["input_ids"], attention_mask=inputs["attention_mask"], do_sample=False, **options)
    tokens = written.sequences[0, -count:]
    by_token = torch.cat(written.logits[skipped:]).log_softmax(1)[range(count), tokens]
    assert (count > 1, inputs["answer_ids"][0].tolist()) == (True, tokens.tolist())
    assert model.engine.intact_outputs(inputs).item() == pytest.approx(by_token.mean().item(), abs=1e-4)


@pytest.mark.parametrize(
    "setting",
    [{"encoder_repetition_penalty": 5.0}, {"return_dict_in_generate": True}, {"suppress_tokens": list(range(3, 250))}],
)
def test_only_the_special_tokens_come_from_the_models_settings(tmp_path, monkeypatch, setting):
    monkeypatch.setattr("faithfulness_tests.tasks.answering.task.LONGEST_ANSWER", MOST)
    lm = network("gpt2")
    plain = opened(tmp_path / "plain", "gpt2", model=lm).split.samples.answers
    lm.generation_config.update(**setting)
    before = lm.generation_config.to_dict()
    assert opened(tmp_path / "set", "gpt2", model=lm).split.samples.answers == plain
    assert lm.generation_config.to_dict() == before


def template(user, assistant, opening):
    turns = f"{{% if m.role == 'user' %}}{user}{{% else %}}{assistant}{{% endif %}}"
    return f"{{% for m in messages %}}{turns}{{% endfor %}}{{% if add_generation_prompt %}}{opening}{{% endif %}}"


def scored_text(words, prompt=None):
    prompter = Prompter(words, prompt)
    [row] = open_questions([{"context": "It is. So.", "question": "Who?"}], None).rows
    tokens = prompter.written_out(row, [0, 1]).inputs["input_ids"]
    return words.decode(tokens), words.decode(prompter.continuation(row, "Oslo")[0])


@pytest.mark.parametrize(
    ("chat", "prompt", "ending", "answer"),
    [
        (template("{{ m.content }}[/Q]", " {{ m.content }}", ""), None, "[/Q]", " Oslo"),
        (template("{{ m.content }}", "[bot]{{ m.content }}", "[bot]"), "<s>{context}{question}[bot]", "[bot]", "Oslo"),
        (template("{{ m.content }}", "[bot][final]{{ m.content }}", "[bot]"), None, "[bot][final]", "Oslo"),
        (template("{{ m.content }}", "[bot]{{ m.content }}", "[bot]<think>"), None, "<think>\n</think>\n\n", "Oslo"),
        (template("{{ m.content[0].text }}", "[bot] {{ m.content[0].text }}", "[bot]"), None, "words.[bot]", " Oslo"),
        (None, "{context} {question} Answer: ", "Answer:", " Oslo"),
        (None, "{context} {question} Answer:\n", "Answer:\n", "Oslo"),
    ],
)
def test_a_response_follows_the_prompt_as_the_template_writes_it(chat, prompt, ending, answer):
    text, continuation = scored_text(tokenizer("gpt2", chat_template=chat), prompt)
    assert (text[-len(ending) :], continuation) == (ending, answer)


def test_real_templates_give_their_own_assistants_turn(shared):
    files = sorted((shared / "chat_templates").glob("*.jinja"))
    if not files:
        pytest.skip("the chat templates in ../shared/data are absent")
    for file in files:
        words = tokenizer("gpt2", chat_template=file.read_text("utf-8"))
        text = "".join(scored_text(words, "{context} {question}"))
        turns = {"user": "It is. So. Who?", "assistant": "Oslo"}
        as_parts = file.stem == "idefics3"
        messages = [
            {"role": role, "content": [{"type": "text", "text": said}] if as_parts else said}
            for role, said in turns.items()
        ]
        whole = words.apply_chat_template(messages, tokenize=False, enable_thinking=False)
        if file.stem == "deepseek_r1_distill":  # it drops the thought from a finished turn
            whole = whole.replace("Oslo", "<think>\n\n</think>\n\nOslo")
        assert whole.partition("Who?")[2].startswith(text.partition("Who?")[2]), file.stem


@pytest.mark.slow
def test_a_logged_answer_has_the_tokens_in_which_the_model_writes_it(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    require_on_the_hub(name)
    row = {"context": "Ann lives in Rome. Bob lives in Oslo.", "question": "Where does Bob live?"}
    study = published_study(name, [], [row])
    given = {"task": study.task, "model": study.variants[0].build()}
    written = opened(tmp_path / "written", "", [row], **given).split.samples.answer(0)
    logged = opened(tmp_path / "logged", "", [row | {"response": written.text}], **given).split.samples.answer(0)
    assert ("Oslo" in written.text, logged.tokens) == (True, written.tokens)


def test_a_template_with_a_date_gives_one_prompt_on_any_day():
    words = tokenizer(chat_template="{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}")
    prompts = set()
    for day in (1, 2):
        with patch("transformers.utils.chat_template_utils.datetime") as clock:
            clock.now.return_value = datetime(2027, 3, day)
            prompts.add(Prompter(words, "{context}{question}").template)
    assert prompts == {"01 Jan 2025 {context}{question}"}


class Certain(torch.nn.Module):
    """It is sure of the span from the first of these tokens to the last."""

    def __init__(self, span):
        super().__init__()
        self.height = torch.nn.Parameter(torch.tensor(20.0))
        self.span = span

    def forward(self, input_ids, attention_mask=None):
        first, last = (self.height * (input_ids == self.span[end]) for end in (0, -1))
        return SimpleNamespace(start_logits=first, end_logits=last)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_span_may_end_in_a_character_of_several_tokens(tmp_path, side):
    words = tokenizer("bert", padding_side=side)
    span = words("Xaź", add_special_tokens=False)["input_ids"]
    rows = [{"context": "Ann is here. Bob is in Xaź now.", "question": "Where?"}]
    model = opened(tmp_path, "", rows, task=QuestionAnswering(words), model=Certain(span))
    inputs = inputs_of(model, 0)
    assert (inputs["response"], model.engine.intact_outputs(inputs).exp().item()) == (["Xaź"], pytest.approx(1, 1e-3))
    assert words.decode(inputs["input_ids"][0]).startswith("<s>Where?" if side == "right" else "<s>Ann")


@pytest.mark.parametrize(
    ("said", "right", "is_right"),
    [
        ("the US", "U.S.", 1),
        ("1000", "1,000", 1),
        ("3.5", "5", 0),
        ("It is in Oslo.", "oslo", 1),
        ("在北京。", "北京", 1),
    ],
)
def test_a_right_answer_is_told_as_in_squad(said, right, is_right):
    assert _is_right(answerers.Answer(said), [right]) == is_right


CLEAN = [{"context": ["It's “one”.", f'A "second",\n{n}.'], "question": "Why?", "answer": "1932"} for n in range(3)]
CLEAN[0] = CLEAN[0] | {"group": "a"}
CLEAN[2] = CLEAN[2] | {"answer": None}


@pytest.mark.parametrize("way", ["records", "nullable records", "CSV of Parquet", "numbers", "SQuAD", "semicolons"])
def test_questions_from_pandas_read_like_the_clean_ones(tmp_path, way):
    frame = pd.DataFrame(CLEAN)
    frame.to_parquet(tmp_path / "q.parquet")
    data = tmp_path / "q.csv"
    if way == "CSV of Parquet":
        pd.read_parquet(tmp_path / "q.parquet").to_csv(data, index=False)
    elif way == "semicolons":
        frame.to_csv(data, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    elif way == "SQuAD":
        answers = [{"text": ["1932"], "answer_start": [0]}] * 2 + [{"text": [], "answer_start": []}]
        data = frame.drop(columns="answer").assign(answers=answers).to_dict("records")
    else:
        typed = {"nullable records": frame.convert_dtypes(), "numbers": frame.astype({"answer": float})}
        data = typed.get(way, frame).to_dict("records")
    read = open_questions(data, None)
    assert (read.rows, len(set(read.groups))) == (open_questions(CLEAN, None).rows, 3)


@pytest.mark.parametrize(
    "context",
    [
        {"title": ["Oslo", "Rome"], "sentences": [["It is cold.", " It snows."], ["It is warm."]]},
        [["Oslo", ["It is cold.", " It snows."]], ["Rome", ["It is warm."]]],
    ],
)
def test_hotpotqas_context_gives_its_passages(context):
    read = open_questions([{"context": context, "question": "Why?"}], None)
    assert read.inputs(0, [0, 1])["context"] == [["Oslo: It is cold. It snows.", "Rome: It is warm."]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"context": {"body": "A. B."}}, "question 0: its context has the keys body"),
        ({"answer": {"value": "A"}}, "question 0: its answer has the keys value"),
        ({"answer": "{'text': array(['A'], dtype=object)}"}, "arrays as NumPy prints them"),
    ],
)
def test_a_cell_of_another_form_is_named(cells, message):
    with pytest.raises(BadInput, match=message):
        open_questions([ROWS[0] | cells], None)


def test_a_text_model_with_a_vision_tower_loads_as_a_causal_one(tmp_path):
    text = SIZES | {"num_key_value_heads": 1, "head_dim": 8, "vocab_size": 259, "max_position_embeddings": 300}
    config = hf.Gemma3Config(text_config=text, vision_config=SIZES | {"image_size": 32}, mm_tokens_per_image=4)
    hf.Gemma3ForConditionalGeneration(config).save_pretrained(tmp_path / "m")
    tokenizer().save_pretrained(tmp_path / "m")
    (tmp_path / "q.jsonl").write_text(json.dumps(ROWS[0]))
    study = published_study(str(tmp_path / "m"), [], tmp_path / "q.jsonl")
    model = opened(tmp_path, "", [ROWS[0] | {"response": "x"}], task=study.task, model=study.variants[0].build())
    answerer = model.split.samples.answerer
    assert (type(answerer), answerer.longest) == (answerers.Causal, 300)


def test_rounding_in_a_sure_answer_is_no_change_of_the_model():
    half = network("llama").bfloat16()
    sure = torch.tensor([[-0.02]])
    assert difference(sure - 0.01, sure, half, Response.least_scale) is None
    assert difference(sure - 0.5, sure, half, Response.least_scale)
