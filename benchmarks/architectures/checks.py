"""Each explainer's map of one network, against what the network itself shows."""

import copy
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from benchmarks.architectures.families import FAMILIES, WORDS, as_if_trained, tokenizer
from faithfulness_tests import ImageClassification, Study, TextClassification, Variant
from faithfulness_tests.data.inputs import call, resized
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.engine.kernels import fast_kernels
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.classifiers import Bound
from faithfulness_tests.explainers.feature_maps import feature_map, located
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.candidates import candidates
from faithfulness_tests.sites.lending import prepared
from faithfulness_tests.store.store import Store

WORKS, SKIPPED, INCOMPLETE, MISREAD, RAISED = "works", "skipped", "says that it doesn't add up", "MISREAD", "RAISED"
UNCLEAR = "responds everywhere alike"
CLEARLY = 0.1  # of the response, by which another arrangement of the quarters must fit better
SIZES = {
    "square": [(128, 128), (224, 224), (240, 240), (256, 256)],
    "odd": [(100, 148), (96, 160), (224, 448), (256, 512)],
}
LEAST_SIDES = {"timm/levit_128s": 224}  # or it has four keys, of which one gains what the others lose
LENGTHS = {"square": 6, "odd": 11}  # words
Outcome = tuple[str, str]


def swept(family: str, size: str) -> list[dict[str, str]]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    is_text = family.startswith("text/")
    if is_text:
        network, task, data = as_if_trained(FAMILIES[family]()), TextClassification(tokenizer()), _texts(LENGTHS[size])
    elif found := _at_a_size_that_it_takes(family, size):
        network, task, data = found[0], ImageClassification(), images(found[1])
    else:
        return []
    checks = OF_TEXTS if is_text else OF_IMAGES[size]
    variant = Variant("m", network, explainers=[name for name in checks if name != "site"], pretrained=True)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        store.create()
        study = Study(task=task, data=[(each, None) for each in data], variants=[variant])
        experiment = Experiment(study, store, torch.device("cpu"))
        for name, check in checks.items():
            model = job_of(experiment, trained, "m" if name == "site" else f"m/{name}", 0).open(None)
            outcome, detail = _attempt(check, model)
            rows.append({"family": family, "size": size, "check": name, "outcome": outcome, "detail": detail})
    return rows


def _at_a_size_that_it_takes(family: str, size: str) -> tuple[nn.Module, tuple[int, int]] | None:
    for sides in (each for each in SIZES[size] if min(each) >= LEAST_SIDES.get(family, 0)):
        try:
            network = as_if_trained(FAMILIES[family](sides), torch.randn(4, 3, *sides))
            with torch.no_grad():
                network(torch.randn(1, 3, *sides))
        except Exception:  # the network's own refusal, without the suite
            continue
        return network, sides
    return None


def _quarters(height: int, width: int) -> list[tuple[slice, ...]]:
    halves = [[slice(side // 2), slice(side // 2, None)] for side in (height, width)]
    return [(..., rows, columns) for rows in halves[0] for columns in halves[1]]  # type: ignore[misc]


def images(sides: tuple[int, int]) -> list[Tensor]:
    """One of noise, and four that differ from it in one quarter each."""
    found = torch.randn(3, *sides).repeat(5, 1, 1, 1)
    for image, quarter in zip(found[1:], _quarters(*sides), strict=True):
        image[quarter] = image[quarter] + 0.02 * torch.randn_like(image[quarter])
    return list(found)


def _texts(length: int) -> list[str]:
    return [" ".join(WORDS[start:][:length]) for start in range(3)]


def _attempt(check: Callable[[TrainedModel], Outcome], model: TrainedModel) -> Outcome:
    try:
        with fast_kernels(model.model):
            return check(model)
    except NotApplicable as reason:
        return (MISREAD if "would change the model" in str(reason) else SKIPPED), str(reason)
    except Exception:
        return RAISED, traceback.format_exc(-4)


def _plain(model: TrainedModel, inputs: object) -> Tensor:
    """Without the suite."""
    with torch.no_grad():
        outputs = call(model.model, inputs)
    return getattr(outputs, "logits", outputs)


def _explained(model: TrainedModel, count: int | None = None) -> tuple[Tensor, object]:
    indices = model.split.test[:count]
    inputs = model.split.load(indices)[0]
    mask = model.explain(inputs, torch.zeros(len(indices)).long(), _plain(model, inputs), indices)["attribution"]
    return mask, inputs


def follows(maps: Tensor) -> Outcome:
    """[5, channels, h, w], of `images`. Each quarter must respond most to the change that was planted in it."""
    change = (maps[1:] - maps[:1]).abs().sum(1)
    change = resized(change, [2 * side for side in change.shape[1:]])
    responses = torch.stack([change[quarter].mean((1, 2)) for quarter in _quarters(*change.shape[1:])], 1)
    responses = responses / responses.sum(1, keepdim=True)
    shares = (responses / responses.sum(0)).nan_to_num(0.25).double().numpy()
    planted, best = linear_sum_assignment(shares, maximize=True)
    if (planted == best).all() and shares.diagonal().mean() > 0.26:
        return WORKS, ""
    is_clear = shares[planted, best].mean() - shares.diagonal().mean() > CLEARLY
    return (MISREAD if is_clear else UNCLEAR), str(shares.round(2).tolist())


def _grad_cam(model: TrainedModel) -> Outcome:
    _, inputs = _explained(model)
    cut = model.split.cut(model.split.test, inputs)[0]
    with prepared(bound := Bound(model.engine, inputs, cut, own=torch.zeros(0))):
        source = located(bound, inputs, None, cut).source
        maps, gradient, scores = feature_map(bound, inputs, torch.zeros(5, dtype=torch.long), None, cut)
    if not torch.allclose(scores, _plain(model, inputs), rtol=1e-3, atol=1e-4):
        return MISREAD, "other outputs"
    if not gradient.any():
        return MISREAD, f"{source} has no gradient"
    if source != model.layer_read()["layer"]:
        return MISREAD, f"it reads {source} in a batch, and {model.layer_read()['layer']} for one sample"
    outcome, detail = follows(maps)
    return outcome, f"{source} {detail}".strip()


def _over_an_image(model: TrainedModel) -> Outcome:
    mask, _ = _explained(model)
    return follows(mask.values.unflatten(2, mask.grid))


def _over_a_text(model: TrainedModel) -> Outcome:
    """Against the weights that transformers itself reports. The map must be their mean over some of the rows."""
    mask, inputs = _explained(model, 1)
    network = copy.deepcopy(model.model)
    network.set_attn_implementation("eager")
    with torch.no_grad():
        reported = network(**inputs, output_attentions=True)
    given = reported.get("cross_attentions") or reported.attentions
    layers = [(each if each.min() >= 0 else each.softmax(3))[0].mean(0) for each in given]  # SqueezeBERT gives scores
    weights = layers[-1]
    if model.explainer.name == "rollout":
        weights = torch.linalg.multi_dot([(each + torch.eye(len(each))) / 2 for each in reversed(layers)])
    words = weights[:, 1 : inputs["input_ids"].shape[1] - 1]
    found = mask.values[0, 0, 1:-1].float()
    fits = any(torch.allclose(found, rows, atol=1e-5) for rows in (words[0], words[-1], words.mean(0)))
    return (WORKS, "") if fits else (MISREAD, f"{found} for {words[[0, -1]]}")


def _site(model: TrainedModel) -> Outcome:
    """All attention is read, and given back."""
    inputs = model.split.load(model.split.test[:2])[0]
    if not any(each.kind == "attention" for each in candidates(model.model, inputs, 2, call)):
        return SKIPPED, "It has no attention."
    sited = TrainedModel(Engine(model.model, model.split, {"attention": "*:attention"}))
    outputs, masks = sited.predict(inputs)
    own, passes = _plain(model, inputs), (outputs, sited.predict(inputs, masks)[0])
    are_own = all((each - own).abs().max() <= 1e-3 * own.abs().max() for each in passes)
    return (WORKS, "") if are_own else (MISREAD, "other outputs")


def _integrated_gradients(model: TrainedModel) -> Outcome:
    mask, inputs = _explained(model, 1)
    if isinstance(inputs, Tensor):
        blank = inputs.mean((2, 3), keepdim=True).expand_as(inputs).contiguous()
    else:
        blank = inputs | {"input_ids": inputs["input_ids"].clamp(max=4)}
    total, change = float(mask.values.sum()), float((_plain(model, inputs) - _plain(model, blank))[0, 0])
    [noted] = mask.accounts.sums
    if not torch.allclose(torch.tensor(noted), torch.tensor([total, change]), rtol=1e-2, atol=1e-4):
        return MISREAD, f"it notes {noted}, for a sum of {total:.4g} and a change of {change:.4g}"
    gap = abs(total - change) / (abs(change) + 1e-9)
    return (WORKS, "") if gap <= 0.05 else (INCOMPLETE, f"{gap:.0%}")


COMPLETENESS = {"integrated-gradients": _integrated_gradients}
OF_TEXTS = {"attention": _over_a_text, "rollout": _over_a_text, "site": _site} | COMPLETENESS
LAYOUTS = {"grad-cam": _grad_cam, "attention": _over_an_image, "rollout": _over_an_image, "site": _site}
OF_IMAGES = {"square": LAYOUTS | COMPLETENESS, "odd": LAYOUTS}  # pixels have no layout, and the steps are dear
