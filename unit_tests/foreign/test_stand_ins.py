"""Models in other people's styles get verdicts from a short study, with no wrapper."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import ImageClassification, Study, Unfaithful, Variant, run
from faithfulness_tests.problems import BadInput
from unit_tests import planted
from unit_tests.foreign.stand_ins import (
    BackboneNet,
    BagNet,
    ConfidenceNet,
    OneSequenceNet,
    train_backbone,
    train_on_bags,
)
from unit_tests.tasks.planted import ABSOLUTE, Gated, Pooling, bags, images

pytestmark = pytest.mark.slow

LABELLED_BAGS = [(items, float(value > 0)) for items, value in bags(120)]
HALVES = [(range(70), range(70, 120))]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first(model, inputs):
    return model(inputs)[0]


def verdicts(results):
    assert results.findings["complete"], results
    return {(row.variant, row.criterion): row.verdict for row in results.verdicts.itertuples()}


def mil(**changes):
    options = {"sites": {"instances": ":softmax"}, "forward": first, "train": train_on_bags, "max_batch": 1} | changes
    return Study(task=ABSOLUTE, data=LABELLED_BAGS, folds=HALVES, variants=[Variant("mil", BagNet, **options)])


def test_a_network_that_takes_one_sequence_and_returns_a_tuple(tmp_path):
    sites = {"spatial": "spat_att", "temporal": "temp_att"}
    variant = Variant("tcc", OneSequenceNet, sites, forward=first, max_batch=1)
    data = planted.write_data(tmp_path / "data.npz", "temporal", count=16)
    study = Study(variants=[variant], data=data, frame_size=16, folds=2, epochs=1, search_steps=2)
    assert len(verdicts(run(study, criterion=["wp2", "placement", "erasure", "counterfactual", "deletion"]))) == 6
    with pytest.raises(BadInput, match="max_batch=1"):
        run(replace(study, variants=[replace(variant, max_batch=None)]))
    with pytest.raises(BadInput, match="forward="):
        run(replace(study, variants=[replace(variant, forward=None)]))


@pytest.mark.parametrize(("pan", "frames"), [(False, 1), (True, 4)])
def test_a_confidence_in_one_channel_of_single_photos(tmp_path, pan, frames):
    with np.load(planted.write_data(tmp_path / "data.npz", "spatial", count=40)) as data:
        np.savez(tmp_path / "photos.npz", images=data["frames"][:, 0], illuminants=data["illuminants"])
    sites = {"spatial": "final_convs[:, 3:4]"}
    variant = Variant("fc4", ConfidenceNet, sites, forward=lambda model, frames: model(frames[:, -1])[0])
    results = run(Study(variants=[variant], data="photos.npz", frame_size=16, folds=2, epochs=2, pan_photos=pan))
    assert len(verdicts(results)) == 4
    assert (results.findings["data"]["frames"], results.findings["data"]["simulated"]) == ([frames, frames], pan)
    placement = next(row for row in results.findings["findings"] if row["criterion"] == "placement")
    assert "spatial" in placement["details"]["scores"]


def test_a_timm_backbone_with_gates_attention_and_its_own_loop():
    sites = {"channels": "cbam:sigmoid#1", "spatial": "cbam:sigmoid#2", "attention": "attn:attention"}
    variant = Variant("mine", BackboneNet, sites, train=train_backbone)
    folds = [(range(97), range(97, 150))]  # the last batch holds one image
    results = run(Study(task=ImageClassification(), data=images(150), folds=folds, variants=[variant]))
    assert set(verdicts(results)) == {("mine", name) for name in ("wp1", "placement", "divergence")}
    assert next(row["accuracy"] for row in results.findings["errors"] if "accuracy" in row) > 0.9
    assert "it needs a twin" in results.findings["study"]["not_applying"][0]


def test_bags_of_different_sizes_pass_and_a_second_run_trains_nothing():
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    results = run(mil())
    assert (verdicts(results)["mil", "wp1"], verdicts(results)["mil", "placement"]) == ("pass", "pass")
    results.require_pass()
    assert (results.findings["run"]["trained"], run(mil()).findings["run"]["trained"]) == (1, 0)
    assert (torch.get_num_threads(), torch.equal(torch.get_rng_state(), state)) == (threads, True)
    assert json.loads(results.report.with_name("findings.json").read_text())["run"]["command"] == "run(study)"


def test_an_own_loop_sees_only_its_folds_training_samples_and_trains_the_twins():
    seen = []

    def loop(model, dataset):
        seen.append(len(dataset))
        assert all(torch.equal(dataset[k][0], LABELLED_BAGS[k][0]) for k in range(len(dataset)))
        train_on_bags(model, dataset)

    results = run(mil(train=loop, twin=BagNet, key=1), criterion=["wp2", "label_randomisation"])
    assert (seen, len(verdicts(results))) == ([70] * 3, 3)  # the own twin is the model itself


def test_wp2_without_a_twin_says_so_before_any_work(tmp_path):
    with pytest.raises(BadInput, match="needs a twin"):
        run(mil(), criterion="wp2")
    assert not list(tmp_path.glob(".faithfulness/v2/*.model"))


def test_listed_sites_can_be_pasted(capsys):
    study = Study(task=ImageClassification(), data=images(8), variants=[Variant("mine", BackboneNet)], epochs=0)
    run(study, sites=True)
    listed = dict(re.findall(r"^  (\{.*\}) +(.*)$", capsys.readouterr().out, re.M))
    assert listed['{"spatial": "cbam:sigmoid#2"}'] == "[2, 1, 4, 4]"
    assert listed['{"attention": "attn:attention"}'] == "[2, 2, 16, 16]"
    variants = [Variant(text, BackboneNet, json.loads(text)) for text in listed]
    run(replace(study, variants=variants), dry_run=True)
    assert "would be trained" in capsys.readouterr().out


@pytest.mark.parametrize("wrong", ["cbam:softmax", "cbm:sigmoid", "cbam.conv"])
def test_a_wrong_site_lists_the_nearest(wrong):
    variants = [Variant("mine", BackboneNet, {"spatial": wrong})]
    with pytest.raises(BadInput, match=r"nearest sites that run: 'cbam:sigmoid#. *' \[2"):
        run(Study(task=ImageClassification(), data=images(8), variants=variants))


class Fussy(Pooling):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, items):
        if self.fault == "a lone sample" and len(items) == 1 and not self.training:
            raise IndexError("squeezed away")
        if self.fault == "the largest bag" and items.shape[1] == 9 and not self.training:
            raise IndexError("too long")
        return super().forward(items)


@pytest.mark.parametrize("fault", ["a lone sample", "the largest bag"])
def test_a_model_that_would_fail_in_measurement_is_not_trained(fault):
    variants = [Variant(name, lambda name=name: Fussy(name), {"items": "site"}) for name in (fault, "sound")]
    data = [*bags(60), (torch.ones(9, 3), 0.0)]
    results = run(Study(task=ABSOLUTE, data=data, variants=variants, folds=2, epochs=1), criterion="wp1")
    assert results.findings["run"]["cpu_seconds_by_variant"].keys() == {"sound"}
    assert results.verdicts.set_index("variant").verdict[fault] == "error"
    with pytest.raises(RuntimeError, match="IndexError"):
        results.require_pass()


def test_no_call_exceeds_max_batch():
    class Narrow(Gated):
        def forward(self, batch):
            assert len(batch) <= 3
            return super().forward(batch)

    variant = Variant("mine", Narrow, {"spatial": "gate"}, explainers=["integrated-gradients", "shap"], max_batch=3)
    settings = {"data": images(24), "folds": 2, "epochs": 1, "samples": 4, "search_steps": 2}
    assert len(verdicts(run(Study(task=ImageClassification(), variants=[variant], **settings), criterion="all"))) > 12


def test_a_lone_sample_does_not_break_batch_norm():
    class Normed(Pooling):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(1)

        def forward(self, items):
            return self.norm(super().forward(items)[:, None])[:, 0]

    data = [*bags(40), (torch.ones(9, 3), 0.0)]
    results = run(Study(task=ABSOLUTE, data=data, folds=2, variants=[Variant("mine", Normed, {"items": "site"})]))
    assert verdicts(results)


def test_a_pretrained_model_is_one_fold_of_all_the_data_and_is_left_as_it_was():
    honest, idle = Pooling(), Pooling(used=lambda weights, own: own)
    for model in (honest, idle):
        model.value.weight.data, model.value.bias.data = torch.tensor([[0.0, 1, 0]]), torch.zeros(1)
    variants = [Variant("honest", honest, {"items": "site"}, pretrained=True)]
    variants += [Variant("idle", lambda: idle, {"items": "site"}, pretrained=True)]
    study = Study(task=ABSOLUTE, data=bags(90), variants=variants)
    results = run(study)
    assert (verdicts(results)["honest", "wp1"], verdicts(results)["idle", "wp1"]) == ("pass", "fail")
    assert results.findings["folds"] == [{"fold": 0, "indices": list(range(90)), "train": []}]
    assert (results.findings["run"]["trained"], honest.training, honest.value.weight.requires_grad) == (0, True, True)
    with pytest.raises(Unfaithful, match=r"idle wp1: .* Advice: \S*docs/advice.md#wp1"):
        results.require_pass()
    with pytest.raises(BadInput, match="can be trained"):
        run(study, criterion="adversarial")

    honest.value.weight.data.neg_()
    beside = replace(study, variants=[variants[0], Variant("trained", Pooling, {"items": "site"})], folds=2)
    found = verdicts(run(beside))
    assert (found["honest", "wp1"], found["trained", "wp1"]) == ("inconclusive", "pass")


def test_measuring_fewer_samples_retrains_nothing():
    run(mil())
    results = run(mil(), samples=12)
    assert (results.findings["run"]["trained"], len(results.findings["folds"][0]["measured"])) == (0, 12)
