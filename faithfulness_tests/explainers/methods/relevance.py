"""Layer-wise relevance propagation with zennit's rules.

zennit's rules hang on modules. A bare `+`, a pooling function or a layer that runs twice would be mishandled
without a word, so the network is first traced and rewritten with one module for each linear step.
"""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval, parametrize

from faithfulness_tests.explainers.classifiers import Bound, scores_of
from faithfulness_tests.explainers.methods import explainer
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.lending import prepared

EPSILON = 1e-9
LINEAR_KINDS = ("Conv", "ConvTranspose", "BatchNorm", "AvgPool", "AdaptiveAvgPool")
LINEAR_MODULES = (nn.Linear, nn.Upsample, *(getattr(nn, f"{kind}{axes}d") for kind in LINEAR_KINDS for axes in "123"))
CONVOLUTIONS = tuple(getattr(nn, f"{kind}{axes}d") for kind in LINEAR_KINDS[:2] for axes in "123")
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
LINEAR_CALLS = {F.interpolate, torch.mean, torch.sum, "mean", "sum"}
LINEAR_CALLS |= {getattr(F, f"{kind}_pool{axes}d") for kind in ("avg", "adaptive_avg") for axes in "123"}
SUMS = {operator.add, operator.iadd, torch.add}
# Under these the gradient already routes relevance as LRP does.
ROUTING_KINDS = ("MaxPool", "AdaptiveMaxPool", "Dropout")
ROUTING_MODULES = (nn.ReLU, nn.Flatten, nn.Identity, nn.Dropout)
ROUTING_MODULES += tuple(getattr(nn, f"{kind}{axes}d") for kind in ROUTING_KINDS for axes in "123")
ROUTING_CALLS = {
    F.relu, torch.relu, F.max_pool1d, F.max_pool2d, F.max_pool3d, F.dropout, torch.flatten, torch.cat, getattr,
    operator.getitem, "relu", "flatten", "view", "reshape", "size", "contiguous", "squeeze", "unsqueeze",
}  # fmt: skip


class _Step(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


@explainer("lrp", 3, library="zennit", reads="values")
def lrp(model: nn.Module, images: Tensor, labels: Tensor, task: Any = None) -> Tensor:
    """Find the share of each image's logit that falls on each pixel."""
    from zennit.attribution import Gradient
    from zennit.composites import NameMapComposite

    if not images.is_floating_point():
        raise NotApplicable("LRP has no rule here for tokens.")
    network = model.network if isinstance(model, Bound) else model
    if network is None:
        raise NotApplicable("LRP needs a network that takes just the tensor that is cut, and returns just its logits.")

    def relevance(outputs: Tensor) -> Tensor:
        watched = outputs.detach().requires_grad_()
        score = scores_of(model)(watched).gather(1, labels[:, None]).sum()
        return outputs * torch.autograd.grad(score, watched)[0]

    with prepared(model):
        with torch.no_grad():
            plain_outputs = network(images.clone())
        traced = _rewritten(network)
        has_convolutions = any(isinstance(module, CONVOLUTIONS) for module in traced.modules())
        is_composite = has_convolutions and not (task and task.follows_its_paper)
        if is_composite:
            _merge_norms(traced)
        rules = NameMapComposite([([name], rule) for name, rule in _rules(traced, is_composite).items()])
        with Gradient(traced.requires_grad_(False), rules) as attributor:
            outputs, maps = attributor(images.clone(), relevance)
    if how := difference(outputs, plain_outputs, network):
        raise NotApplicable(f"LRP needs steps that aren't in place, and without them this network is another: {how}.")
    return maps


def _rules(traced: fx.GraphModule, is_composite: bool) -> dict[str, Any]:
    """The composite is zennit's EpsilonPlusFlat. Alone, the ε rule gives gradient × input on a ReLU network."""
    from zennit.rules import Epsilon, Flat, Pass, ZPlus

    rules: dict[str, Any] = {}
    is_first = True
    for name, module in _steps(traced).values():
        if not is_composite:
            rules[name] = Epsilon(EPSILON)
        elif isinstance(module, CONVOLUTIONS):
            rules[name] = Flat() if is_first else ZPlus()
        else:
            rules[name] = Pass() if isinstance(module, NORMS) else Epsilon()
        is_first &= not isinstance(module, (*CONVOLUTIONS, nn.Linear))
    return rules


def _steps(traced: fx.GraphModule) -> dict[fx.Node, tuple[str, nn.Module]]:
    """List the linear steps in the order in which they run."""
    calls = {node: str(node.target) for node in traced.graph.nodes if node.op == "call_module"}
    modules = {node: (name, traced.get_submodule(name)) for node, name in calls.items()}
    return {node: step for node, step in modules.items() if isinstance(step[1], (*LINEAR_MODULES, _Step))}


def _merge_norms(traced: fx.GraphModule) -> None:
    """Fold each batch norm into the convolution before it, since it may turn the signs that the z⁺ rule goes by."""
    steps = _steps(traced)
    for node, (_, norm) in steps.items():
        before: Any = node.args[0]
        if not isinstance(norm, NORMS) or norm.running_mean is None or before not in steps or len(before.users) > 1:
            continue
        name, convolution = steps[before]
        if type(convolution) in (nn.Conv1d, nn.Conv2d, nn.Conv3d) and not convolution._forward_pre_hooks:
            traced.add_submodule(name, fuse_conv_bn_eval(convolution, norm))  # type: ignore[type-var]
            node.replace_all_uses_with(before)
            traced.graph.erase_node(node)
    traced.recompile()


def _rewritten(model: nn.Module) -> fx.GraphModule:
    try:
        traced = fx.symbolic_trace(model)
    except Exception as error:
        raise NotApplicable(f"LRP needs a network that torch.fx can trace: {error}") from error
    for node in list(traced.graph.nodes):
        if node.op == "call_module":
            module = traced.get_submodule(node.target)
            if isinstance(module, LINEAR_MODULES):
                _replace(traced, node, _copied(module), node.args[0])
            elif not isinstance(module, ROUTING_MODULES):
                raise NotApplicable(f"LRP has no rule here for {type(module).__name__}.")
            elif hasattr(module, "inplace"):
                module.inplace = False
        elif node.op in ("call_function", "call_method"):
            _rewrite_call(traced, node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _copied(module: Any) -> nn.Module:
    """Pruning and weight_norm compute the weight. The copy has it as a parameter, since a rule changes only those."""
    computed = [value for value in vars(module).values() if isinstance(value, Tensor) and not value.is_leaf]
    plain = copy.deepcopy(module, {id(weight): weight.detach() for weight in computed})
    if parametrize.is_parametrized(plain):
        plain.__class__ = parametrize.type_before_parametrizations(plain)
        del plain.parametrizations
    for number, hook in list(plain._forward_pre_hooks.items()):
        if type(hook).__module__.startswith("torch.nn.utils"):
            del plain._forward_pre_hooks[number]
    for name in ("weight", "bias"):
        values = getattr(module, name, None)
        if isinstance(values, Tensor) and not isinstance(values, nn.Parameter):
            vars(plain).pop(name, None)
            plain.register_parameter(name, nn.Parameter(values.detach().clone()))
    return plain


def _rewrite_call(traced: fx.GraphModule, node: Any) -> None:
    target = node.target
    first, *rest = node.args
    options = dict(node.kwargs)
    if target in SUMS and len(rest) == 1 and not options and all(isinstance(term, fx.Node) for term in node.args):
        with traced.graph.inserting_before(node):
            terms = traced.graph.call_function(torch.stack, ([first, *rest],), {"dim": -1})
        _replace(traced, node, _Step(lambda x: x.sum(-1)), terms)
    elif target in LINEAR_CALLS and node.all_input_nodes == [first]:
        function = getattr(Tensor, target) if isinstance(target, str) else target
        _replace(traced, node, _Step(lambda x: function(x, *rest, **options)), first)
    elif target not in ROUTING_CALLS:
        raise NotApplicable(f"LRP has no rule here for {getattr(target, '__name__', target)}.")
    elif "inplace" in options:
        node.update_kwarg("inplace", False)


def _replace(traced: fx.GraphModule, node: fx.Node, module: nn.Module, source: Any) -> None:
    traced.add_submodule(f"step_{node.name}", module)
    with traced.graph.inserting_before(node):
        node.replace_all_uses_with(traced.graph.call_module(f"step_{node.name}", (source,)))
    traced.graph.erase_node(node)
