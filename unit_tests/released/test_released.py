"""What worked with ae7e843 works in every later release. Add to these tests, and never weaken them."""

import json
import tomllib
from xml.etree import ElementTree

import pytest
import torch

import tcc_models
from unit_tests.released.program.networks import Net

CRITERIA = [
    "accuracy", "wp1", "wp2", "divergence", "lda_alignment", "lda_digits", "erasure", "deletion", "counterfactual",
    "adversarial", "model_randomisation", "label_randomisation",
]  # fmt: skip
SMALL = {"study": "studies:small"}


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in (f"{path}.{name}", *keys_in(item, f"{path}.{name}"))}
    return set()


@pytest.mark.slow
def test_every_setting_and_criterion(released):
    state = Net().state_dict()
    torch.save({"state_dict": state}, released.folder / "weights.pt")
    torch.save({"model_state_dict": state}, released.folder / "fold0.pt")
    torch.save({"model": {"sharpness": torch.tensor(7.0)}}, released.folder / "fold1.pt")
    run = released.run(study="studies:everything")
    assert (run.status, run.document["complete"]) == (1, True), run.output
    judged = {(finding["variant"], finding["criterion"], finding["fold"]) for finding in run.document["findings"]}
    for fold in (0, 1, None):
        for variant in ("positional", "per-fold", "tuple", "attention", "C-S"):
            assert {(variant, name, fold) for name in CRITERIA if name != "lda_digits"} <= judged
        assert {("linear/gradients", "lda_digits", fold), ("linear/ink", "model_randomisation", fold)} <= judged
    assert all(run.finding(name, "wp1")["comparisons"][1]["gain"] > 3 for name in ("positional", "per-fold"))


@pytest.mark.slow
def test_the_stored_files_keep_their_meaning(released):
    def entries():
        return {file.name: file.read_bytes() for file in (released.folder / "store" / "v1").iterdir() if file.is_file()}

    before, earlier = entries(), json.loads((released.folder / "findings.json").read_bytes())
    options = ["store=store", "accepted=accepted.toml", "compare=findings.json"]
    run = released.run(*(f"--faithfulness-{option}" for option in options), "--junitxml=junit.xml", **SMALL)
    assert (run.status, "6 passed, 3 skipped, 3 xfailed" in run.output) == (0, True), run.output
    assert before.items() <= entries().items()
    assert (run.document["changes"]["verdicts"], run.document["changes"]["warnings"]) == ([], [])
    assert run.document["format"] == 1
    assert keys_in(earlier) <= keys_in(run.document) | {key for key in keys_in(earlier) if key.startswith(".run.cpu_")}
    for old, new in zip(earlier["errors"], run.document["errors"], strict=True):  # so the folds are the same, too
        assert (new["variant"], new["condition"], new["fold"]) == (old["variant"], old["condition"], old["fold"])
        assert new["mean"] == pytest.approx(old["mean"], rel=0.02)
    case = ElementTree.parse(released.folder / "junit.xml").find(".//testcase[@name='test_wp1[used-pooled]']")
    numbers = {f"permuted (spatial mask): {name}" for name in ("gain", "low", "high", "delta")}
    assert {"verdict", "finding", *numbers} <= {item.get("name") for item in case.iter("property")}
    assert (
        released.run(
            "--faithfulness-store=store", "--faithfulness-accepted=accepted.toml", "--runxfail", **SMALL
        ).status
        == 1
    )


@pytest.mark.slow
def test_every_option(released):
    options = [
        "data=data.npz", "variant=used", "variant=idle", "criterion=wp1", "criterion=erasure", "seed=3", "store=kept",
        "write-accepted=new.toml", "device=cpu", "encoder-weights=random",
    ]  # fmt: skip
    flags = [f"--faithfulness-{option}" for option in options]
    cluster = ["--faithfulness-cluster=local", "--faithfulness-cluster-option=max_jobs=1"]
    dry = released.run(*flags, *cluster, "--faithfulness-dry-run", **SMALL, page=True)
    assert (dry.status, "4 of 4 models would be trained" in dry.output) == (0, True), dry.output
    run = released.run(*flags, **SMALL, page=True)
    assert (run.status, run.document["study"]["seed"], run.trained) == (1, 3, 4), run.output
    assert {"index.html", "findings.json", "summary.md"} <= {file.name for file in run.report.iterdir()}
    entries = tomllib.loads((released.folder / "new.toml").read_text("utf-8"))["accepted"]
    assert ("idle", "wp1") in {(entry["variant"], entry["criterion"]) for entry in entries}

    settings = "".join(f"faithfulness_{line}\n" for line in ("seed = 3", "store = kept", "accepted = new.toml"))
    released.write("pytest.ini", f"[pytest]\n{settings}")
    again = released.run("-m", "erasure", **SMALL, page=True)
    assert (again.status, again.trained, len(again.document["findings"])) == (0, 0, 6), again.output


@pytest.mark.slow
def test_the_fixture(released):
    run = released.run("--faithfulness-variant=used", tests=["own_checks.py"], **SMALL)
    assert (run.status, "7 passed" in run.output) == (0, True), run.output


@pytest.mark.slow
def test_the_published_rule(released):
    run = released.run(study="studies:published")
    assert (run.verdict("used", "wp1"), run.verdict("idle", "wp1")) == ("pass", "fail")


@pytest.mark.slow
@pytest.mark.parametrize("study", ["quick", "paper", "studies:adapted", "studies:paper"])
def test_the_presets_keep_their_test_ids(released, study):
    output = released.run("--collect-only", study=study).output
    for name in ("accuracy[A-S-fold0]", "wp1[C-ST-fold2]", "divergence[CA-T-pooled]", "lda_digits[resnet/lrp-pooled]"):
        assert f"test_{name}" in output


def test_the_built_in_networks():
    for twin in (False, True):
        network = tcc_models.build("CA-ST", "quick", twin=twin, encoder_weights="imagenet")
        assert network(torch.rand(2, 3, 3, 16, 16)).shape == (2, 3)
