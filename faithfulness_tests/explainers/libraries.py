"""Classes of Captum and pytorch-grad-cam as explainers. The suite builds them on whichever model it judges."""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import resized
from faithfulness_tests.explainers.embeddings import OverEmbeddings
from faithfulness_tests.explainers.feature_maps import Tapped
from faithfulness_tests.explainers.methods import Runner, explainer
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.sites.lending import prepared

CAPTUM = "captum"
GRAD_CAM = "pytorch_grad_cam"
REVISION = 2
GRADIENTS = ("Saliency", "GuidedBackprop", "Deconvolution", "GuidedGradCam", "InternalInfluence")  # read by their size
MOST_FOR_ALL_ORDERS = 8  # features
AT_ONCE = 64  # removals
# Captum says with these that it has no rule for a network.
NO_RULE = re.compile(r"has no rule defined|is being used more than once|does not contain some of the input/output")


def is_of_a_library(kind: object) -> bool:
    return isinstance(kind, type) and (_descends(kind, CAPTUM) or _descends(kind, GRAD_CAM))


def require_unbound(name: str, given: object) -> None:
    """Refuse a method that is bound to one model. The criteria also need maps from scrambled weights and each fold."""
    if isinstance(given, partial) and is_of_a_library(given.func):
        written = _as_function(name, given.func, given.keywords)
        raise BadInput(f"The explainer {name!r} sets options of a class. Write it as a function: {written}.")
    method = given.func if isinstance(given, partial) else given
    kind = type(getattr(method, "__self__", method))
    if is_of_a_library(kind):
        raise BadInput(
            f"The explainer {name!r} is bound to one model, and the suite must build it on others. Give its class: "
            f"({name!r}, {kind.__name__}). To set its options, write {_as_function(name, kind)}."
        )


@cache
def as_method(name: str, kind: Any) -> Callable[..., Any]:
    if _descends(kind, GRAD_CAM, "BaseCAM"):
        return _of_grad_cam(kind)
    is_captums_method = _descends(kind, CAPTUM, "Attribution") and callable(getattr(kind, "attribute", None))
    wraps_a_cam = _descends(kind, GRAD_CAM) and "base_method" in _parameters(kind)
    if wraps_a_cam:
        raise BadInput(f"The explainer {name!r} builds on another method. Write {_as_function(name, kind)}.")
    if not is_captums_method or "inputs" not in _parameters(kind.attribute):
        raise BadInput(
            f"The explainer {name!r} is the class {kind.__name__}, which doesn't make maps from a model and a batch of "
            f"inputs. Name another class, or call it in a function: ({name!r}, lambda model, inputs, classes: ...)."
        )
    return _of_captum(name, kind)


def _of_captum(name: str, kind: Any) -> Callable[..., Any]:
    built = _parameters(kind)
    asked = _parameters(kind.attribute)
    lacking = {*_required(kind), *_required(kind.attribute)} - {"model", "forward_func", "layer", "inputs", "baselines"}
    if lacking:
        raise BadInput(
            f"The explainer {name!r} needs `{min(lacking)}`, which only you can choose. Write "
            f"{_as_function(name, kind)}."
        )
    if _descends(kind, CAPTUM, "FeaturePermutation"):
        raise BadInput(
            f"The explainer {name!r} swaps values within a batch, so it has no map of one sample. Use FeatureAblation."
        )

    def attributed(method: Any, values: Tensor, classes: Tensor | int, **options: Any) -> Tensor:
        if "target" in asked:
            options["target"] = classes
        if "baselines" in _required(kind.attribute):
            options["baselines"] = values.new_zeros(2, *values.shape[1:])  # DeepLiftShap wants more than one
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # Captum warns for every batch that it sets hooks
                return method.attribute(values.detach().clone().requires_grad_(), **options).detach()
        except (TypeError, RuntimeError) as error:
            if not NO_RULE.search(str(error)):
                raise
            raise NotApplicable(f"Captum's {kind.__name__} can't take this network: {error}") from error

    def of_features(engine: Runner, cuts: list[Cut], classes: Tensor) -> list[Tensor]:
        maps = []
        for cut, chosen in zip(cuts, classes.tolist(), strict=True):
            if kind.__name__ == "ShapleyValues" and cut.count > MOST_FOR_ALL_ORDERS:
                raise NotApplicable(f"It tries every order of {cut.count} features. Use ShapleyValueSampling.")
            switches = _OverSwitches(engine, cut, chosen)
            maps.append(attributed(kind(switches), torch.ones(1, cut.count), 0, perturbations_per_eval=AT_ONCE)[0])
        return maps

    def of_input(model: nn.Module, values: Tensor, classes: Tensor) -> Tensor:
        with prepared(model):
            return attributed(kind(model), values, classes)

    def at_layer(model: nn.Module, tap: Any) -> Any:
        if _descends(kind, CAPTUM, "LRP"):  # which wants a rule for every module, the suite's own too
            from captum.attr._utils.lrp_rules import EpsilonRule

            tap.rule = EpsilonRule()
        return kind(model, tap)

    def of_layer(model: nn.Module, values: Tensor, classes: Tensor, cut: Cut, layer: str | None = None) -> Tensor:
        """The layer of a text is its embeddings."""
        if isinstance(model, OverEmbeddings):
            if "GradCam" in kind.__name__:
                raise NotApplicable("A class activation map lies over time or space, so it needs Patches.")
            with prepared(model):
                tap = nn.Identity()
                return attributed(at_layer(nn.Sequential(tap, model), tap), values, classes)
        tapped = Tapped(model, layer, cut)
        with prepared(tapped):
            maps = attributed(at_layer(tapped, tapped.tap), values, classes)
        sides = values.shape[-cut.features.axes :]
        return maps if maps.shape == values.shape else resized(maps.sum(1), sides, smoothly=True)

    if "feature_mask" in asked:
        return explainer(name, REVISION, reads="inputs", by_removal=True, passes=100)(of_features)
    traits = {"from_a_baseline": "baselines" in asked, "is_signed": kind.__name__ not in GRADIENTS}
    traits["ablates_a_layer"] = "layer_mask" in asked
    return explainer(name, REVISION, **traits)(of_layer if "layer" in built else of_input)


def _of_grad_cam(kind: Any) -> Callable[..., Any]:
    by_removal = kind.__name__ in ("AblationCAM", "ScoreCAM")

    @explainer(
        kind.__name__, REVISION, reads="values", by_removal=by_removal, ablates_a_layer=kind.__name__ == "AblationCAM"
    )
    def method(model: nn.Module, values: Tensor, classes: Tensor, cut: Cut, layer: str | None = None) -> Any:
        if values.ndim != cut.features.axes + 2 or cut.features.axes < 2:
            raise NotApplicable("pytorch-grad-cam reads only images and volumes, with Patches as their features.")
        tapped = Tapped(model, layer, cut)
        with prepared(tapped), torch.enable_grad():
            cam = kind(model=tapped, target_layers=[tapped.tap])
            if not getattr(cam, "detach", True):  # it takes a second derivative, which fails with frozen weights
                for parameter in tapped.parameters():
                    parameter.requires_grad = parameter.is_floating_point()
            targets = [itemgetter(chosen) for chosen in classes.tolist()]
            return torch.as_tensor(cam(input_tensor=values.float(), targets=targets))

    return method


def _as_function(name: str, kind: Any, options: Mapping[str, Any] = {}) -> str:
    """Write the function that builds and calls the class. What only the user can choose is in capitals."""
    known = {"model": "model", "forward_func": "model", "layer": "model.LAYER", "target_layers": "[model.LAYER]"}
    known |= {"attribution_method": "Saliency(model)", "inputs": "inputs"}

    def arguments(function: Any, given: Mapping[str, Any]) -> list[str]:
        needed = [known.get(part, f"{part}={part.upper()}") for part in _required(function) if part not in given]
        return needed + [f"{option}={value!r}" for option, value in given.items()]

    built = f"{kind.__name__}({', '.join(arguments(kind, options))})"
    if callable(getattr(kind, "attribute", None)):
        takes_a_class = {"target", "kwargs"} & set(_parameters(kind.attribute))
        asked = arguments(kind.attribute, {}) + (["target=classes"] if takes_a_class else [])
        call = f"{built}.attribute({', '.join(asked)})"
    else:
        call = f"{built}(inputs, [ClassifierOutputTarget(k) for k in classes.tolist()])"
    return f"({name!r}, lambda model, inputs, classes: {call})"


def _descends(kind: type, package: str, base: str | None = None) -> bool:
    """Look for the base class by its name, so that neither library is imported."""
    parents = [parent for parent in kind.__mro__ if parent.__module__.partition(".")[0] == package]
    return any(base in (None, parent.__name__) for parent in parents)


def _required(function: Any) -> list[str]:
    parameters = [parameter for parameter in _parameters(function).values() if parameter.name != "self"]
    return [part.name for part in parameters if part.default is part.empty and part.kind is part.POSITIONAL_OR_KEYWORD]


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


class _OverSwitches(nn.Module):
    """It maps [N, features], in which 0 removes one, to the score [N, 1] of a sample's class. The engine runs it."""

    def __init__(self, engine: Runner, cut: Cut, chosen: int) -> None:
        super().__init__()
        self.engine = engine
        self.cut = cut
        self.chosen = chosen
        self.how = engine.blanking(cut, chosen)

    def forward(self, switches: Tensor) -> Tensor:
        keep = switches.detach().numpy() >= 0.5
        [effects] = self.engine.effects([Removals(self.cut, keep, self.how)], [self.chosen])
        return switches.new_tensor(effects.score)[:, None]
