"""Every class that Captum and pytorch-grad-cam export gets a verdict, or a true refusal before any work."""

import re
from functools import partial

import captum.attr
import pytest
import pytorch_grad_cam
import torch
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

from faithfulness_tests import ImageClassification, Patches, Score, Task, TextClassification, Variant
from faithfulness_tests.problems import BadInput
from unit_tests.tasks import shortcuts
from unit_tests.tasks.maps import by_feature, deletion, opened, unlabelled

EXPORTED = {**vars(captum.attr), **vars(pytorch_grad_cam)}
CLASSES = {name: kind for name, kind in EXPORTED.items() if isinstance(kind, type)}
JUDGED = ["Saliency", "DeepLiftShap", "Lime", "ShapleyValues", "LayerIntegratedGradients", "LayerDeepLiftShap"]
TRUE_OF_A_TEXT = "reads only images|lies over time or space|has no rule defined"


def of_images(dtype=torch.float32):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), Flat(6, 3))
    return ImageClassification(features=Patches(2, 2)), unlabelled(torch.randn(2, 3, 8, 8).to(dtype)), model.to(dtype)


class Flat(nn.Module):
    """Captum's LRP has no rule for nn.Flatten."""

    def __init__(self, *sizes):
        super().__init__()
        self.head = nn.Linear(*sizes)

    def forward(self, maps):
        return self.head(maps.flatten(1))


def of_texts():
    torch.manual_seed(0)
    data = [(" ".join(text.split()[:3]), None) for text, _ in shortcuts.sentences(2)]
    return TextClassification(shortcuts.tokenizer()), data, shortcuts.small_bert()


def refusal_of(given):
    try:
        Variant("m", nn.Identity(), explainers=[("theirs", given)], pretrained=True)
    except BadInput as problem:
        return str(problem)
    return None


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSES)
def test_a_class_on_an_image_and_on_a_text(tmp_path, name):
    refusal = refusal_of(CLASSES[name])
    if refusal:
        assert name not in JUDGED
        assert re.search(r"lambda model, inputs, classes|Use FeatureAblation", refusal)
        return
    on_images = deletion(tmp_path / "images", *of_images(), ("theirs", CLASSES[name]))
    assert on_images.comparisons, on_images.reason
    on_texts = deletion(tmp_path / "texts", *of_texts(), ("theirs", CLASSES[name]))
    assert on_texts.comparisons or (name not in JUDGED and re.search(TRUE_OF_A_TEXT, on_texts.reason)), on_texts.reason


@pytest.mark.parametrize(
    "given",
    [
        captum.attr.NoiseTunnel,
        captum.attr.Occlusion,
        captum.attr.NeuronGradient,
        pytorch_grad_cam.RefineCAM,
        partial(captum.attr.IntegratedGradients, multiply_by_inputs=False),
        partial(captum.attr.LayerGradientXActivation, multiply_by_inputs=False),
    ],
    ids=lambda given: getattr(given, "func", given).__name__,
)
def test_the_function_that_a_refusal_advises_runs(tmp_path, given):
    advice = re.search(r"\('theirs', lambda.*\)", refusal_of(given))[0].replace("model.LAYER", "model[1]")
    chosen = {"SLIDING_WINDOW_SHAPES": (3, 4, 4), "NEURON_SELECTOR": (0, 1, 1)}
    _, function = eval(advice, EXPORTED | chosen | {"ClassifierOutputTarget": ClassifierOutputTarget})
    _, data, model = of_images()
    assert len(function(model, data[0][0][None].requires_grad_(), torch.tensor([1]))) == 1


@pytest.mark.parametrize(("name", "dtype"), [("EigenCAM", torch.float16), ("GradCAM", torch.bfloat16)])
def test_a_class_activation_map_in_half_precision(tmp_path, name, dtype):
    half, full = (
        by_feature(opened(tmp_path / str(kind), *of_images(kind), ("theirs", CLASSES[name])))
        for kind in (dtype, torch.float32)
    )
    assert half == pytest.approx(full, abs=0.05)


def test_a_layers_method_reads_a_texts_embeddings(tmp_path):
    theirs = by_feature(opened(tmp_path / "theirs", *of_texts(), ("l", captum.attr.LayerIntegratedGradients)))
    ours = by_feature(opened(tmp_path / "ours", *of_texts(), "integrated-gradients"))
    assert theirs == pytest.approx(ours, rel=0.05, abs=0.02 * abs(ours).max())


def test_guided_backprop_is_read_by_its_size(tmp_path):
    task, data, model = of_images()
    [batch] = opened(tmp_path, task, data[:1], model, ("g", captum.attr.GuidedBackprop)).batches()
    signed = captum.attr.GuidedBackprop(model).attribute(batch.inputs.requires_grad_(), batch.outputs.argmax(1))
    assert signed.min() < 0
    torch.testing.assert_close(batch.masks["attribution"].values.flatten().float(), signed.abs().sum(1).flatten())


@pytest.mark.parametrize(("flips_signs", "words"), [(True, "leads a random map"), (False, "wouldn't pass on them")])
def test_a_signed_map_that_loses_to_a_random_one_is_told_whether_its_size_would(tmp_path, flips_signs, words):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(24, 1))
    model[1].weight.data = torch.tensor([[3.0, 0.01, 0.01] * 8])[:, torch.randperm(24)]

    def explainer(model, inputs, classes):
        exact = (inputs - inputs.mean(2, keepdim=True)) * model[1].weight
        return -exact if flips_signs else -exact.sign() / (exact.abs() + 0.1)

    task = Task(target=Score(), features=Patches(24))
    judgement = deletion(tmp_path, task, unlabelled(torch.randn(50, 1, 24)), model, ("mine", explainer))
    assert (judgement.verdict, words in judgement.details["remark"]) == ("fail", True), judgement.details["remark"]
