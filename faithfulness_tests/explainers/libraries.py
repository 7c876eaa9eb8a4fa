"""Classes of Captum and pytorch-grad-cam as explainers. The suite builds them on whichever model it judges."""

import inspect
import warnings
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import resized
from faithfulness_tests.explainers.feature_maps import Tapped
from faithfulness_tests.explainers.methods import Runner, explainer
from faithfulness_tests.features.columns import Columns
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.sites.lending import prepared

CAPTUM = ("captum", "Attribution")
GRAD_CAM = ("pytorch_grad_cam", "BaseCAM")
REVISION = 1


def is_of_a_library(kind: object) -> bool:
    return isinstance(kind, type) and (_descends(kind, *CAPTUM) or _descends(kind, *GRAD_CAM))


def require_unbound(name: str, given: object) -> None:
    """Refuse a method that is bound to one model. The criteria also need maps from scrambled weights and each fold."""
    kind = type(getattr(given, "__self__", given))
    if is_of_a_library(kind):
        raise BadInput(
            f"The explainer {name!r} is bound to one model, and the suite must build it on others. Give its class: "
            f"({name!r}, {kind.__name__}). To set its options, write {_as_function(name, kind)}."
        )


@cache
def as_method(name: str, kind: type) -> Callable[..., Any]:
    return _of_captum(name, kind) if _descends(kind, *CAPTUM) else _of_grad_cam(kind)


def _of_captum(name: str, kind: Any) -> Callable[..., Any]:
    built = _parameters(kind)
    asked = _parameters(kind.attribute)
    needed = [parameter.name for parameter in asked.values() if _is_required(parameter)]
    lacking = set(needed) - {"self", "inputs", "baselines"}
    takes_a_model = "model" in built or "forward_func" in built
    if lacking or not takes_a_model:
        raise BadInput(
            f"The explainer {name!r} needs `{min(lacking or built)}`, which only you can choose. Write "
            f"{_as_function(name, kind)}."
        )

    def attributed(method: Any, values: Tensor, classes: Tensor, **options: Any) -> Tensor:
        if "target" in asked:
            options["target"] = classes
        if "baselines" in needed:
            options["baselines"] = torch.zeros_like(values[:1])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Captum warns for every batch that it sets hooks
            return method.attribute(values.detach().clone().requires_grad_(), **options).detach()

    def of_input(model: nn.Module, values: Tensor, classes: Tensor, cut: Cut) -> Tensor:
        with prepared(model):
            if "feature_mask" not in asked:
                return attributed(kind(model), values, classes)
            ids = (cut.ids % (cut.count + 1)).to(values.device)  # places in no feature form one more
            ids = ids.view(1, *ids.shape, *[1] * (values.ndim - 1 - ids.ndim)).expand(1, *values.shape[1:])
            maps = attributed(kind(model), values, classes, feature_mask=ids.contiguous()).flatten(1)
        by_feature = maps.new_zeros(len(maps), cut.count + 1).scatter(1, ids.flatten(1).expand_as(maps), maps)
        return by_feature[:, :-1]

    def of_layer(model: nn.Module, values: Tensor, classes: Tensor, cut: Cut, layer: str | None = None) -> Tensor:
        tapped = Tapped(model, layer, cut)
        with prepared(tapped):
            maps = attributed(kind(tapped, tapped.tap), values, classes)
        sides = values.shape[-cut.features.axes :]
        return maps if maps.shape == values.shape else resized(maps.sum(1), sides, smoothly=True)

    if "layer" in built:
        return explainer(name, REVISION, reads="values")(of_layer)
    by_removal = _descends(kind, "captum", "PerturbationAttribution")
    return explainer(name, REVISION, from_a_baseline="baselines" in asked, by_removal=by_removal)(of_input)


def _of_grad_cam(kind: Any) -> Callable[..., Any]:
    by_removal = kind.__name__ in ("AblationCAM", "ScoreCAM")

    @explainer(kind.__name__, REVISION, reads="values", by_removal=by_removal)
    def method(model: nn.Module, values: Tensor, classes: Tensor, cut: Cut, layer: str | None = None) -> Any:
        if values.ndim != cut.features.axes + 2 or cut.features.axes < 2:
            raise NotApplicable("pytorch-grad-cam reads only images and volumes, with Patches as their features.")
        tapped = Tapped(model, layer, cut)
        with prepared(tapped), torch.enable_grad():
            cam = kind(model=tapped, target_layers=[tapped.tap])
            targets = [itemgetter(chosen) for chosen in classes.tolist()]
            return torch.as_tensor(cam(input_tensor=values, targets=targets))

    return method


def _as_function(name: str, kind: type) -> str:
    if _descends(kind, *CAPTUM):
        call = f"{kind.__name__}(model).attribute(inputs, target=classes, ...)"
    else:
        call = f"{kind.__name__}(model, [model.LAYER])(inputs, [ClassifierOutputTarget(k) for k in classes])"
    return f"({name!r}, lambda model, inputs, classes: {call})"


def _descends(kind: type, package: str, base: str) -> bool:
    """Look for the base class by its name, so that neither library is imported."""
    return any(parent.__name__ == base and parent.__module__.startswith(package) for parent in kind.__mro__)


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


class OverSwitches(nn.Module):
    """It maps [N, features], in which 0 removes one, to the scores [N, 1] of a sample whose target is one number."""

    def __init__(self, engine: Runner, sample: Cut) -> None:
        super().__init__()
        self.engine = engine
        self.sample = sample
        self.all_on = torch.ones(1, sample.count, device=engine.split.device)
        self.cut = Cut(Columns(), sample.samples, None, self.all_on)

    def forward(self, switches: Tensor) -> Tensor:
        keep = switches.detach().cpu().numpy() >= 0.5
        [effects] = self.engine.effects([Removals(self.sample, keep)], [0])
        return switches.new_tensor(effects.score)[:, None]
