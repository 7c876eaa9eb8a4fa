"""One model to judge."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from faithfulness_tests.explainers.black_box import boxed
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.problems import BadInput, require_distinct, require_list
from faithfulness_tests.settings import Settings


def _needs_no_argument(build: Any) -> bool:
    try:
        inspect.signature(build).bind()
    except TypeError:
        return False
    except ValueError:  # it shows no signature
        pass
    return True


def is_model(build: object) -> bool:
    return hasattr(build, "state_dict") and not isinstance(build, type)


@dataclass(frozen=True)
class Variant(Settings):
    """A variant says how to build one model and get its weights, and where its saliency is.

    docs/variants.md has each argument.
    """

    name: str
    build: Callable[..., Any]
    sites: Mapping[str, str] = field(default_factory=dict)
    twin: Callable[[], Any] | None = None
    weights: str | Path | Callable[[int], str | Path] | None = None
    explainers: Sequence[str | tuple[str, Any]] = field(default=(), kw_only=True)
    forward: Callable[[Any, Any], Any] | None = field(default=None, kw_only=True)
    max_batch: int | None = field(default=None, kw_only=True)
    train: Callable[[Any, Any], object] | None = field(default=None, kw_only=True)
    pretrained: bool = field(default=False, kw_only=True)
    trained_on: str | None = field(default=None, kw_only=True)
    key: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise BadInput(f"{self.name!r} can't name a variant. Use some text.")
        makes_a_model = _needs_no_argument(self.build) if self.pretrained else callable(self.build)
        if not is_model(self.build) and not makes_a_model:
            raise BadInput(
                f"Variant {self.name!r}: the model is a {type(self.build).__name__}, and no nn.Module, or function "
                f"without arguments that makes one. Write Variant({self.name!r}, {boxed(self.build)}, "
                'explainers=["occlusion"], pretrained=True).'
            )
        for role, factory in (("build", self.build), ("twin", self.twin or Variant)):
            may_be_a_model = self.pretrained and role == "build"
            if not callable(factory) or (is_model(factory) and not may_be_a_model):
                raise BadInput(
                    f"Variant {self.name!r}: `{role}` must make a new model. Write {role}=Net, not Net(). For a model "
                    "that is already trained, add `pretrained=True`."
                )
        for role in self._given("forward", "train"):
            if not callable(getattr(self, role)):
                raise BadInput(f"Variant {self.name!r}: `{role}` is {getattr(self, role)!r}. It must be a function.")
        if isinstance(self.build, Opaque) and self.sites:
            raise BadInput(f"Variant {self.name!r} has `sites`. {self.build.why_not('layers')}")
        self._require_whole(1, *self._given("max_batch"))
        others = self._given("weights", "train", "trained_on")
        if self.pretrained and others:
            raise BadInput(
                f"Variant {self.name!r} is `pretrained`, so `{others[0]}` would have no effect. Leave one out: a "
                "pretrained model's `build` loads its own weights."
            )
        pairs = self.sites.items() if isinstance(self.sites, Mapping) else [(None, None)]
        if not all(isinstance(text, str) and text for pair in pairs for text in pair):
            raise BadInput(f'Variant {self.name!r}: `sites` must read like {{"spatial": "head.attention"}}.')
        require_distinct("explainers", [explainer.name for explainer in self.parsed_explainers])

    @property
    def calling(self) -> dict[str, Any]:
        """It says how to call the model. It holds only what is set, since it is part of the store's keys."""
        return {name: getattr(self, name) for name in self._given("forward", "max_batch")}

    @cached_property
    def parsed_explainers(self) -> list[Explainer]:
        return [Explainer.of(entry) for entry in require_list("explainers", self.explainers)]
