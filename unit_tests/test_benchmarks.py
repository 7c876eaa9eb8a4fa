"""The benchmarks that reach into the suite still run. Their figures are not judged here."""

import pytest
import timm
import torch

from benchmarks import deletion, sites
from benchmarks.architectures import checks
from faithfulness_tests import ImageClassification, Variant
from faithfulness_tests.experiments.trainings import trained
from unit_tests.experiments import make_experiment, result

IMAGES = list(torch.rand(deletion.SAMPLES, 3, 32, 32, generator=torch.Generator().manual_seed(0)))


def small_transformer():
    torch.manual_seed(0)
    return timm.models.VisionTransformer(32, 8, num_classes=3, embed_dim=16, depth=2, num_heads=2)


def test_sites(tmp_path):
    rows = sites.rows_of("small", small_transformer(), IMAGES[:2], "*.attn", "blocks.1.attn", tmp_path)
    assert [ratio > 0 for _, ratio, _ in rows] == [True, True]


def test_deletion(tmp_path):
    variant = Variant("m", small_transformer(), explainers=["gradients"], pretrained=True)
    data = [(image, 0) for image in IMAGES]
    experiment = make_experiment(tmp_path, task=ImageClassification(), data=data, variants=[variant])
    assert deletion.ours(result(experiment, trained, "m/gradients")) > 0


@pytest.mark.parametrize("family", ["transformers/vit", "transformers/siglip", "text/bert"])
def test_architectures(family):
    """SigLIP's classifier runs one more attention at its end, and ignores it."""
    rows = checks.swept(family, "square")
    assert {row["check"]: (row["outcome"], row["detail"]) for row in rows if row["outcome"] != checks.WORKS} == {}
    assert len(rows) >= 4
