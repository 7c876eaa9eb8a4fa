"""Explainers as people have them: other libraries' classes, and maps that were made elsewhere."""

import captum.attr
import numpy as np
import pytest
import pytorch_grad_cam
import torch
from PIL import Image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn
from torchvision.transforms.functional import to_pil_image

from benchmarks.architectures import families
from faithfulness_tests import GivenMaps, ImageClassification, Study, Variant, run
from faithfulness_tests.problems import BadInput
from unit_tests.experiments import judged, make_experiment
from unit_tests.foreign.test_layouts import IMAGES, opened
from unit_tests.foreign.test_published_architectures import vit
from unit_tests.tasks import planted


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 6, 3, 2), nn.ReLU(), nn.Conv2d(6, 6, 3), nn.ReLU()
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)).eval()


def maps_of(folder, model, entry, data=IMAGES, task=None):
    variant = Variant("m", model.eval(), explainers=[entry], pretrained=True)
    trained = opened(folder, variant, task=task or ImageClassification(), data=data)
    batch = next(trained.batches())
    return batch.masks["attribution"].values[:, 0].float(), batch.outputs.argmax(1)


def targets(classes):
    return [ClassifierOutputTarget(int(each)) for each in classes]


MEAN_COLOURS = IMAGES.mean((2, 3), keepdim=True).expand_as(IMAGES)
BY_HAND = {
    captum.attr.DeepLift: lambda kind, model, classes: kind(model).attribute(IMAGES, MEAN_COLOURS, classes).sum(1),
    captum.attr.GuidedBackprop: lambda kind, model, classes: kind(model).attribute(IMAGES, classes).abs().sum(1),
    captum.attr.GuidedGradCam: lambda kind, model, classes: (
        kind(model, model[3]).attribute(IMAGES, classes).abs().sum(1)
    ),
    captum.attr.LayerGradCam: lambda kind, model, classes: kind.interpolate(
        kind(model, model[3]).attribute(IMAGES, classes), (14, 21), "bilinear"
    ),
} | dict.fromkeys(
    [pytorch_grad_cam.GradCAMPlusPlus, pytorch_grad_cam.AblationCAM, pytorch_grad_cam.ScoreCAM],
    lambda kind, model, classes: torch.as_tensor(kind(model, [model[3]])(IMAGES, targets(classes))),
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", BY_HAND)
def test_a_class_gives_the_map_that_its_own_library_does(tmp_path, kind):
    found, classes = maps_of(tmp_path, network(), ("theirs", kind))
    expected = BY_HAND[kind](kind, network(), classes).detach().flatten(1).float()
    assert expected.any()
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4 * float(expected.abs().max()))


def test_a_class_reads_a_vision_transformer_without_a_reshape(tmp_path):
    torch.manual_seed(0)
    model, images = vit(), torch.randn(3, 3, 16, 16)
    found, classes = maps_of(tmp_path, model, ("cam++", pytorch_grad_cam.GradCAMPlusPlus), images)
    cam = pytorch_grad_cam.GradCAMPlusPlus(model, [model.blocks[-1].norm1], lambda t: t[:, 1:].mT.unflatten(2, (4, 4)))
    torch.testing.assert_close(found, torch.as_tensor(cam(images, targets(classes))).flatten(1), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", [captum.attr.IntegratedGradients, captum.attr.ShapleyValueSampling])
def test_a_class_on_a_text_adds_up_from_the_mask_token(tmp_path, kind):
    torch.manual_seed(0)
    model = opened(tmp_path, Variant("m", families.of_texts("bert"), explainers=[("c", kind)], pretrained=True))
    batch = next(model.batches())
    masked = model.engine.forward(batch.inputs | {"input_ids": batch.inputs["input_ids"].clamp(max=4)})
    change = (batch.outputs - masked).gather(1, batch.outputs.argmax(1, keepdim=True))[:, 0]
    torch.testing.assert_close(batch.masks["attribution"].values.sum((1, 2)).float(), change, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (lambda: ("ig", captum.attr.IntegratedGradients(network())), r"Give its class: \('ig', IntegratedGradients\)"),
        (lambda: ("ig", captum.attr.Saliency(network()).attribute), r"Saliency\(model\).attribute\(inputs"),
        (lambda: pytorch_grad_cam.GradCAM(model := network(), [model[3]]), r"\('mine', GradCAM\)"),
        (lambda: ("o", captum.attr.Occlusion), "needs `sliding_window_shapes`.*lambda model, inputs, classes"),
        (lambda: ("n", captum.attr.NoiseTunnel), "needs `attribution_method`"),
    ],
)
def test_what_the_suite_cannot_build_gets_the_line_to_write(entry, message):
    with pytest.raises(BadInput, match=message):
        Variant("m", network, explainers=[entry()])


def test_gradient_rollout_is_chefers(tmp_path):
    torch.manual_seed(0)
    bert = families.of_texts("bert").eval()
    batch = next(opened(tmp_path, bert, "gradient-rollout").batches())
    bert.set_attn_implementation("eager")
    outputs = bert(**batch.inputs, output_attentions=True)
    gradients = torch.autograd.grad(outputs.logits.amax(1).sum(), outputs.attentions)
    relevance = torch.eye(6)
    for weights, gradient in zip(outputs.attentions, gradients, strict=True):
        relevance = relevance + (weights * gradient).relu().mean(1) @ relevance
    assert relevance[:, 0, 1:-1].max() > 0.01
    torch.testing.assert_close(batch.masks["attribution"].values[:, 0, 1:-1].float(), relevance[:, 0, 1:-1].detach())


DATA = planted.images(24)
TRUE = torch.stack([(image.amax(0) == 1).float() for image, _ in DATA])


@pytest.fixture
def folder(tmp_path):
    for number, (image, label) in enumerate(DATA):
        for root in ("photos", "maps"):
            (tmp_path / root / str(label)).mkdir(parents=True, exist_ok=True)
        to_pil_image(image).save(tmp_path / f"photos/{label}/{number}.png")
        np.save(tmp_path / f"maps/{label}/{number}.npy", TRUE[number, ::4, ::4])
    return tmp_path


def scored(folder, explainer, data=DATA):
    torch.manual_seed(0)
    variant = Variant("m", planted.Gated(), explainers=[("e", explainer)], pretrained=True)
    data = [(image, None) for image, _ in data] if isinstance(data, list) else data
    experiment = make_experiment(folder, task=ImageClassification(), data=data, variants=[variant])
    return judged(experiment, "m/e", "deletion").details["scores"]["attribution"]["own"]


def bright(images):
    return (images.amax(1) == 1).float()


@pytest.mark.parametrize("source", [TRUE, TRUE.numpy()[:, ::4, ::4], list(torch.kron(TRUE, torch.ones(3, 3))), bright])
def test_the_same_maps_score_alike_computed_or_given(tmp_path, source):
    computed = scored(tmp_path, lambda model, images, classes: bright(images))
    assert scored(tmp_path, GivenMaps(source)) == pytest.approx(computed) != pytest.approx(0, abs=1e-3)


def test_a_folder_of_arrays_and_images_and_a_change_in_it(folder):
    computed = scored(folder, lambda model, images, classes: bright(images), folder / "photos")
    (folder / "maps/0/0.npy").unlink()
    to_pil_image(TRUE[0]).save(folder / "maps/0/0.png")
    assert scored(folder, GivenMaps(folder / "maps"), folder / "photos") == pytest.approx(computed)
    for file in folder.glob("maps/*/*.npy"):
        np.save(file, -np.load(file))
    assert scored(folder, GivenMaps(folder / "maps"), folder / "photos") * computed < 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.unlink(), "no map for 1/4. Name each like its sample, as 1/4.npy"),
        (lambda file: np.save(file, np.ones(5)), r"map of 1/4.png has shape \[5\]"),
        (lambda file: np.save(file, np.ones((16, 24))), "Crop and resize it as the image is"),
        (lambda file: np.save(file, np.full((4, 4), np.nan)), "1/4.png holds NaN"),
        (lambda file: file.write_text("no array"), "1/4.png can't be read"),
        (lambda file: (file.unlink(), Image.new("RGB", (4, 4), "red").save(file.with_suffix(".png"))), "in colour"),
    ],
)
def test_a_missing_or_misshapen_map_is_named_before_any_work(folder, spoil, message):
    spoil(folder / "maps/1/4.npy")
    variant = Variant("m", planted.Gated(), explainers=[("e", GivenMaps(folder / "maps"))], pretrained=True)
    with pytest.raises(BadInput, match=message):
        run(
            Study(task=ImageClassification(), data=folder / "photos", variants=[variant]),
            store=folder / "s",
            report=folder / "r",
        )
    assert not list(folder.glob("s/*/*.measurement"))


def test_only_deletion_applies_to_given_maps(tmp_path):
    torch.manual_seed(0)
    variant = Variant("m", planted.Gated(), explainers=[("e", GivenMaps(TRUE))], pretrained=True)
    study = Study(task=ImageClassification(), data=[(image, None) for image, _ in DATA], variants=[variant])
    results = run(study, store=tmp_path / "store", report=tmp_path / "report")
    assert (results.verdicts.criterion.tolist(), results.findings["called"]["m/e"] == "faithful") == (
        ["deletion"],
        False,
    )
    assert "it needs maps that can be made again from the model" in repr(results)
    assert "A picture is missing" not in results.report.read_text("utf-8")
