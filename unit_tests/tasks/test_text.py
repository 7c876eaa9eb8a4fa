"""Tokens, whole words, and the explainers of a transformer."""

from dataclasses import replace

import pytest
import torch

from faithfulness_tests import Study, TextClassification, Variant, run
from faithfulness_tests.data.tokens import WORD, Tokenizer
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.papers.text import text_study
from unit_tests.experiments import make_experiment, result
from unit_tests.tasks import shortcuts


def test_pieces_join_into_whole_words():
    found = Tokenizer(shortcuts.tokenizer())("Unbelievably, don't 很好")
    assert found.words == ["Unbelievably", ", ", "don't ", "很", "好"]
    assert found.word_of_token == [-1, 0, 0, 0, 1, 2, 2, 2, 3, 4, -1]


def test_words_of_any_script():
    assert WORD.findall("नमस्ते दुनिया! مرحبا 👍🏽") == ["नमस्ते", "दुनिया", "!", "مرحبا", "👍🏽"]


@pytest.mark.slow
def test_long_texts_are_cut_and_counted_and_labels_may_be_absent(tmp_path):
    data = [("so " * length, None) for length in range(3, 13)]
    variant = Variant(
        "m", shortcuts.small_bert(), {"attention": ":attention"}, explainers=["attention"], pretrained=True
    )
    study = Study(task=TextClassification(shortcuts.tokenizer(10)), data=data, variants=[variant])
    results = run(study, store=tmp_path / "store", report=tmp_path / "report")
    assert set(results.verdicts.criterion) == {
        "wp1",
        "placement",
        "deletion",
        "model_randomisation",
        "class_sensitivity",
    }
    for said in ("4 of 10 texts are longer", "No labels", "divergence criterion doesn't apply to m: it needs labels"):
        assert said in repr(results)


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    torch.manual_seed(0)
    names = ["attention", "rollout", "gradients", "gradient-x-input", "integrated-gradients"]
    config = shortcuts.small_bert().config
    config.num_hidden_layers, config._attn_implementation = 2, "eager"
    model = type(shortcuts.small_bert())(config).eval()
    settings = {"task": TextClassification(shortcuts.tokenizer()), "data": shortcuts.sentences(1)}
    variant = Variant("m", model, explainers=names, pretrained=True)
    experiment = make_experiment(tmp_path_factory.mktemp("text"), variants=[variant], **settings)
    batches = {name: next(result(experiment, trained, f"m/{name}").batches()) for name in names}
    found = {name: batch.masks["attribution"].values[0, 0, 1:-1].float() for name, batch in batches.items()}
    return model, batches["attention"].inputs["input_ids"], int(batches["attention"].outputs.argmax()), found


def test_attention_and_rollout_against_the_models_own_report(maps):
    model, tokens, _, found = maps
    first, last = (layer[0].mean(0).detach() for layer in model(tokens, output_attentions=True).attentions)
    identity = torch.eye(len(last))
    torch.testing.assert_close(found["attention"], last[0, 1:-1])
    torch.testing.assert_close(found["rollout"], ((last + identity) @ (first + identity))[0, 1:-1] / 4)


def test_gradients_at_the_embeddings_by_hand(maps):
    model, tokens, predicted, found = maps
    embeddings = model.get_input_embeddings()(tokens).detach().requires_grad_()
    logit = model(inputs_embeds=embeddings).logits[0, predicted]
    gradient = torch.autograd.grad(logit, embeddings)[0]
    torch.testing.assert_close(found["gradients"], gradient.norm(dim=2)[0, 1:-1])
    torch.testing.assert_close(found["gradient-x-input"], (gradient * embeddings).sum(2)[0, 1:-1].detach())
    masked = tokens.clone()
    masked[0, 1:-1] = shortcuts.VOCABULARY.index("[MASK]")
    rise = logit - model(masked).logits[0, predicted]
    assert found["integrated-gradients"].sum().item() == pytest.approx(rise.item(), rel=0.01)


@pytest.mark.slow
def test_the_text_study_runs_every_criterion_but_lda(tmp_path):
    rows = [f"{text},{shortcuts.DECIDERS[label]}" for text, label in shortcuts.sentences(120)]
    (tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    study = replace(text_study(tmp_path / "texts.csv"), folds=2, search_steps=2)
    results = run(study, criterion="all", variant="bilstm", store=tmp_path / "store", report=tmp_path / "report")
    assert results.findings["complete"], results
    assert len(results.verdicts) == 11
