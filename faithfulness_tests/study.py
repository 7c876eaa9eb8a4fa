"""What to judge: variants, their saliency, and the study that holds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faithfulness_tests.problems import BadInput, require_distinct, require_known, require_list
from faithfulness_tests.saliency.explainers import Explainer
from faithfulness_tests.settings import Effort, Settings, Thresholds, Training
from faithfulness_tests.tasks.colour_constancy.settings import SALIENCY_VARIANTS, ColourSettings
from faithfulness_tests.tasks.colour_constancy.task import ColourConstancy
from faithfulness_tests.tasks.folds import index_pairs
from faithfulness_tests.tasks.task import Task

if TYPE_CHECKING:
    from faithfulness_tests.studies.digits import Digits

SITE_CRITERIA = ("wp1", "placement", "wp2", "divergence")
RESERVED = ("constant-guess", "grey-world", "digits")


def is_model(build: object) -> bool:
    return hasattr(build, "state_dict") and not isinstance(build, type)


@dataclass(frozen=True)
class Variant(Settings):
    """One model: how to build it and get its weights, and where its saliency is. docs/variants.md has each argument."""

    name: str
    build: Callable[..., Any]
    sites: Mapping[str, str] = field(default_factory=dict)
    twin: Callable[[], Any] | None = None
    weights: str | Path | Callable[[int], str | Path] | None = None
    explainers: Sequence[str | tuple[str, Callable[..., Any]]] = field(default=(), kw_only=True)
    forward: Callable[[Any, Any], Any] | None = field(default=None, kw_only=True)
    max_batch: int | None = field(default=None, kw_only=True)
    train: Callable[[Any, Any], object] | None = field(default=None, kw_only=True)
    pretrained: bool = field(default=False, kw_only=True)
    trained_on: str | None = field(default=None, kw_only=True)
    key: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise BadInput(f"{self.name!r} can't name a variant. Use some text.")
        for role, factory in (("build", self.build), ("twin", self.twin or Variant)):
            if not callable(factory) or (is_model(factory) and not (self.pretrained and role == "build")):
                raise BadInput(
                    f"Variant {self.name!r}: `{role}` must make a new model. Write {role}=Net, not Net(). For a model "
                    "that is already trained, add `pretrained=True`."
                )
        for role in self._given("forward", "train"):
            if not callable(getattr(self, role)):
                raise BadInput(f"Variant {self.name!r}: `{role}` is {getattr(self, role)!r}. It must be a function.")
        self._require_whole(1, *self._given("max_batch"))
        if self.pretrained and (others := self._given("weights", "train", "trained_on")):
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
        """Only what is set, since it is part of the store's keys."""
        return {name: getattr(self, name) for name in self._given("forward", "max_batch")}

    @cached_property
    def parsed_explainers(self) -> list[Explainer]:
        return [Explainer.of(entry) for entry in require_list("explainers", self.explainers)]


@dataclass(frozen=True, eq=False)
class Explanation:
    """What gets a verdict: a variant's sites together, or one of its explainers."""

    study: Study
    variant: Variant
    explainer: Explainer | None = None

    @property
    def name(self) -> str:
        return f"{self.variant.name}/{self.explainer.name}" if self.explainer else self.variant.name

    @property
    def names(self) -> dict[str, str | None]:
        """Apart, since either part may hold a slash."""
        explainer = self.explainer.name if self.explainer else None
        return {"variant": self.name, "model": self.variant.name, "explainer": explainer}

    @property
    def folds(self) -> list[int | None]:
        """Of its tests. None is the pooled one, which is all that a pretrained model needs."""
        return [None] if self.variant.pretrained else [*range(self.study.fold_count), None]

    @property
    def default_criteria(self) -> Sequence[str]:
        if self.explainer:
            return self.study.task.explainer_criteria
        if self.variant.pretrained:
            return [name for name in SITE_CRITERIA if name != "wp2"]
        return ("accuracy", *SITE_CRITERIA) if self.study.baseline else SITE_CRITERIA


@dataclass(frozen=True, kw_only=True)
class Study(ColourSettings, Training, Effort, Thresholds):
    """docs/reference.md explains each setting, by the group that it comes from."""

    task: Task = field(default_factory=ColourConstancy)
    variants: Sequence[Variant | str] = SALIENCY_VARIANTS
    baseline: Variant | str | None = None
    digits: Digits | None = None

    data: Any = field(default=None, repr=False)  # a path, or a Dataset of (input, target)
    folds: Any = 4  # a number, or pairs of train and test indices
    repeats: int = 1  # trainings per fold
    seed: int = 0

    name: str | None = None
    criteria: Sequence[str] | None = None
    rule: str = "paired"
    accepted: str | Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.task, Task):
            raise BadInput(f"`task` is {self.task!r}. Write task=ImageClassification(), or task=Task(error=...).")
        if self.digits is not None and (isinstance(self.digits, type) or not hasattr(self.digits, "as_study")):
            raise BadInput(f"`digits` is {self.digits!r}. Write digits=Digits().")
        self._require_whole(0, "seed")
        self._require_whole(1, "repeats")
        if hasattr(self.folds, "split") or hasattr(self.folds, "__iter__"):
            object.__setattr__(self, "folds", index_pairs(self.folds))
        else:
            self._require_whole(2, "folds")
        for name, margin in self.unset(self.task.margins).items():
            object.__setattr__(self, name, margin)
        require_known("rule", self.rule, ("paired", "published"))
        require_list("criteria", self.criteria or ())
        require_known("removal", self.removal or self.task.removals[0], self.task.removals)
        self.task.check(self)
        self._check_variants()

    @property
    def fold_count(self) -> int:
        if self.all_pretrained:
            return 1
        return len(self.folds) if isinstance(self.folds, tuple) else int(self.folds)

    @property
    def all_pretrained(self) -> bool:
        return bool(self.judged) and all(variant.pretrained for variant in self.judged.values())

    def trainings(self, variant: Variant) -> list[tuple[int, int]]:
        """The fold and repeat of each of a variant's trained models."""
        return [(0, 0)] if variant.pretrained else list(product(range(self.fold_count), range(self.repeats)))

    @cached_property
    def judged(self) -> dict[str, Variant]:
        return {variant.name: variant for variant in map(self._resolved, self.variants)}

    @cached_property
    def baseline_variant(self) -> Variant | None:
        if isinstance(self.baseline, str) and self.baseline in self.judged:
            return self.judged[self.baseline]
        return None if self.baseline is None else self._resolved(self.baseline)

    @cached_property
    def parts(self) -> list[Study]:
        """A study has one task. `digits` adds a second study, which is run and reported with it."""
        return [self, self.digits.as_study(self)] if self.digits else [self]

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        """Of all parts."""
        found = [
            Explanation(part, variant, explainer)
            for part in self.parts
            for variant in part.judged.values()
            for explainer in (None, *variant.parsed_explainers)
            if explainer or variant.sites
        ]
        require_distinct("variants", [explanation.name for explanation in found])
        return {explanation.name: explanation for explanation in found}

    def _check_variants(self) -> None:
        names = [self._resolved(variant).name for variant in require_list("variants", self.variants)]
        if self.baseline_variant and self.baseline not in self.variants and self.baseline not in names:
            names.append(self.baseline_variant.name)
        require_distinct("variants", names + [name for name, each in self.explanations.items() if each.explainer])
        if not self.task.part and (taken := [name for name in names if name in RESERVED]):
            raise BadInput(f"{taken[0]!r} can't name a variant. Use text other than {', '.join(RESERVED)}.")
        if self.baseline_variant and self.baseline_variant.pretrained:
            raise BadInput("The `baseline` is trained on the same folds as the variants, so it can't be `pretrained`.")

    def require_saliency(self) -> None:
        """Not asked on making a study, so that its sites can be listed first."""
        for variant in self.judged.values():
            if not variant.sites and not variant.explainers:
                raise BadInput(
                    f"Variant {variant.name!r} has no `sites` or `explainers` to judge. Name one, or make it the "
                    "`baseline`. --faithfulness-sites lists the sites that it could have."
                )

    def _resolved(self, variant: Variant | str) -> Variant:
        return variant if isinstance(variant, Variant) else Variant(variant, **self.task.built_in(variant, self))
