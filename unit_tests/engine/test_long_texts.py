"""Prompts share their prefixes, answers are generated together, and a long text's attention stays fused."""

import numpy as np
import pytest
import torch
import transformers as hf
from torch.utils._python_dispatch import TorchDispatchMode

from faithfulness_tests import QuestionAnswering, Study, TextClassification, Variant, run
from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.engine import answerers, prefixes
from faithfulness_tests.engine.shortcuts import PADDED, SHARED_PREFIX
from faithfulness_tests.explainers.methods import attention_maps, long_texts
from unit_tests.engine.test_removals import opened, requests_for
from unit_tests.engine.test_shortcuts import any_model_is_large, deletion_of, questions  # noqa: F401
from unit_tests.tasks import test_answering

SIZES = {"vocab_size": 259, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.5, "eos_token_id": 1}


def causal(kind):
    torch.manual_seed(0)
    if kind == "sliding":
        return hf.MistralForCausalLM(hf.MistralConfig(sliding_window=20, **SIZES)).eval()
    if kind == "grouped":
        return hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES)).eval()
    return test_answering.network(kind, longest=2048)


def task_for(kind):
    return QuestionAnswering(test_answering.tokenizer("t5" if kind == "t5" else "llama"))


def tokens_run(model):
    counts = []
    model.model.register_forward_pre_hook(
        lambda _, __, named: counts.append(named["input_ids"].numel()), with_kwargs=True
    )
    return counts


@pytest.mark.parametrize("at_once", [1024, 7])
@pytest.mark.parametrize("kind", ["grouped", "gpt2", "sliding"])
def test_a_shared_prefix_gives_the_plain_outputs_from_fewer_tokens(tmp_path, monkeypatch, kind, at_once):
    monkeypatch.setattr(prefixes, "AT_ONCE", at_once)
    model = opened(tmp_path, task_for(kind), questions(2), causal(kind))
    requests = [request._replace(keep=np.unique(request.keep, axis=0)) for request in requests_for(model)]
    counts = tokens_run(model)
    plain = model.engine.outputs(requests)
    plain_tokens = sum(counts)
    counts.clear()
    torch.testing.assert_close(model.engine.taking([SHARED_PREFIX]).outputs(requests), plain, rtol=1e-4, atol=1e-4)
    assert sum(counts) < 0.7 * plain_tokens


class Forgetful(hf.LlamaForCausalLM):
    def forward(self, input_ids, attention_mask=None, position_ids=None, **_):
        return super().forward(input_ids=input_ids, attention_mask=attention_mask, position_ids=position_ids)


@pytest.mark.parametrize(
    ("kind", "rotary", "taken"),
    [
        (hf.LlamaForCausalLM, None, SHARED_PREFIX),
        (Forgetful, None, PADDED),
        (hf.LlamaForCausalLM, {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}, PADDED),
    ],
)
def test_only_a_model_that_can_reuse_its_keys_does(tmp_path, monkeypatch, any_model_is_large, kind, rotary, taken):  # noqa: F811
    monkeypatch.setattr("faithfulness_tests.engine.answered.Answered.observations", lambda *_: {})
    torch.manual_seed(0)
    model = kind(hf.LlamaConfig(rope_parameters=rotary, **SIZES))
    _, scores = deletion_of(tmp_path, task_for("llama"), questions(10), model)
    assert set(scores["shortcuts"]) & {SHARED_PREFIX, PADDED} == {taken}


def test_citations_share_prefixes_and_are_never_rounded(tmp_path, request):
    rows = [row | {"response": f"{row['response']} is in Oslo [1]."} for row in questions(10)]

    def judged(folder):
        study = Study(task=task_for("llama"), data=rows, variants=[Variant("m", causal("grouped"), pretrained=True)])
        results = run(study, store=folder / "store", report=folder / "report", no_page=True)
        [finding] = results.findings["findings"]
        return finding["details"]["shortcuts"], results.citations.fall.tolist()

    no_shortcuts, plain = judged(tmp_path / "plain")
    request.getfixturevalue("any_model_is_large")
    shortcuts, fast = judged(tmp_path / "fast")
    assert (no_shortcuts, shortcuts) == ([], [SHARED_PREFIX])
    assert fast == pytest.approx(plain, abs=1e-3)


class Unmasked(hf.LlamaForCausalLM):
    def forward(self, input_ids=None, attention_mask=None, **options):
        return super().forward(input_ids=input_ids, **options)


@pytest.mark.parametrize(("kind", "alone_after"), [("llama", 1), ("gpt2", 1), ("t5", 1), ("unmasked", 1 + 6)])
def test_answers_are_generated_together_unless_padding_changes_them(tmp_path, monkeypatch, kind, alone_after):
    monkeypatch.setattr("faithfulness_tests.tasks.answering.task.LONGEST_ANSWER", 5)
    torch.manual_seed(0)
    network = Unmasked(hf.LlamaConfig(**SIZES)) if kind == "unmasked" else causal(kind)
    generate = type(network).generate
    batches = []

    def counted(self, tokens, **options):
        batches.append(len(tokens))
        return generate(self, tokens, **options)

    monkeypatch.setattr(type(network), "generate", counted)
    rows = [row | {"response": None} for row in questions(6)]
    together = opened(tmp_path / "together", task_for(kind), rows, network).split.samples
    assert batches[batches.index(6) :] == [6, *[1] * alone_after]
    monkeypatch.setattr(answerers, "FEWEST_TOGETHER", 100)
    alone = opened(tmp_path / "alone", task_for(kind), rows, network).split.samples
    assert together.answers == alone.answers
    assert any(answer.tokens for answer in alone.answers.values())


class Largest(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.numbers = max([self.numbers, *(tensor.untyped_storage().nbytes() // 4 for tensor in tensors_in(result))])
        return result


def of_a_long_text(folder, kind, explainer="attention", words=30):
    text = "It rains in Oslo. " * (words // 4)
    if kind == "bert":
        torch.manual_seed(0)
        sizes = {name: size for name, size in SIZES.items() if name != "num_key_value_heads"}
        network = hf.BertForSequenceClassification(hf.BertConfig(**sizes))
        task = TextClassification(test_answering.tokenizer("bert"))
        return test_answering.opened(folder, kind, [(text, None)], explainer, task, network.eval())
    row = {"context": ["Ann is in Rome.", text], "question": "Where?", "response": "In Rome"}
    return test_answering.opened(folder, kind, [row], explainer, task_for(kind), causal(kind))


@pytest.mark.parametrize("kind", ["grouped", "gpt2", "sliding", "t5", "bert"])
def test_the_lean_attention_is_the_plain_one(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(long_texts, "ROWS_AT_ONCE", 3)
    model = of_a_long_text(tmp_path, kind)
    [lean] = model.batches()
    [calls] = [calls for key, calls in model.engine.layouts.items() if key[0] == "fused attentions"]
    assert bool(calls) == (model.model.config._attn_implementation == "sdpa")  # older T5s have none
    monkeypatch.setattr(attention_maps, "LONG", 10**6)
    [plain] = model.batches()
    torch.testing.assert_close(
        lean.masks["attribution"].values, plain.masks["attribution"].values, rtol=1e-3, atol=1e-6
    )


def test_keys_that_are_not_the_tokens_in_order_take_the_plain_way(tmp_path, monkeypatch):
    forward = hf.BertForSequenceClassification.forward

    def backwards(self, input_ids, attention_mask=None, token_type_ids=None):
        return forward(self, input_ids.flip(1))

    monkeypatch.setattr(hf.BertForSequenceClassification, "forward", backwards)
    model = of_a_long_text(tmp_path, "bert")
    list(model.batches())
    assert [calls for key, calls in model.engine.layouts.items() if key[0] == "fused attentions"] == [0]


@pytest.mark.parametrize("explainer", ["attention", "gradients", "occlusion"])
def test_no_tensor_grows_with_the_square_of_the_length(tmp_path, explainer):
    model = of_a_long_text(tmp_path, "llama", explainer, words=400)
    with Largest() as largest:
        [batch] = model.batches()
    length = batch.values.shape[1]
    assert length > 1500
    assert largest.numbers < length**2 / 10
