"""What any study is: a task, its data, and the variants with their saliency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from faithfulness_tests.data.folds import index_pairs
from faithfulness_tests.data.frames import FrameRows, is_frame
from faithfulness_tests.explainers.black_box import BlackBox
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.features.columns import Columns
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import BadInput, listing, require_distinct, require_known, require_list
from faithfulness_tests.settings import Effort, Thresholds, Training
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.words import CITATIONS, MUST_NOT_USE, SHOULD_USE

SITE_CRITERIA = ("wp1", "placement", "wp2", "divergence")
RESERVED = ("constant-guess", "grey-world", "digits")


@dataclass(frozen=True, eq=False)
class Explanation:
    """An explanation is what gets a verdict: a variant's sites together, or one of its explainers.

    Without an explainer, it also stands for the model itself.
    """

    study: BaseStudy
    variant: Variant
    explainer: Explainer | None = None

    @property
    def name(self) -> str:
        return f"{self.variant.name}/{self.explainer.name}" if self.explainer else self.variant.name

    @property
    def names(self) -> dict[str, str | None]:
        """The model's and the explainer's names are also given apart, since either may hold a slash."""
        explainer = self.explainer.name if self.explainer else None
        return {"variant": self.name, "model": self.variant.name, "explainer": explainer}

    @property
    def folds(self) -> list[int | None]:
        """It has a test for each of these. None is the pooled one, which is all that a pretrained model needs."""
        return [None] if self.variant.pretrained else [*range(self.study.fold_count), None]

    @property
    def default_criteria(self) -> Sequence[str]:
        baseline = self.study.baseline_variant
        is_compared = bool(baseline and baseline.pretrained == self.variant.pretrained)
        if self.explainer:
            speaks_for_the_model = not self.variant.sites and self.explainer is self.variant.parsed_explainers[0]
            first = ["accuracy"] if is_compared and self.variant.pretrained and speaks_for_the_model else []
            return [*first, *self.study.task.explainer_criteria]
        names = [name for name in SITE_CRITERIA if name != "wp2" or not self.variant.pretrained]
        if self.study.task.cites(self.study.data):
            names.append(CITATIONS)
        return ["accuracy", *names] if is_compared else names


@dataclass(frozen=True, kw_only=True)
class BaseStudy(Training, Effort, Thresholds):
    """This is a study of any task. Users write `Study`, which adds the papers' settings and defaults."""

    _keyed_if_set: ClassVar[tuple[str, ...]] = (
        *Effort._keyed_if_set,
        *Thresholds._keyed_if_set,
        SHOULD_USE,
        MUST_NOT_USE,
    )

    task: Task
    variants: Sequence[Variant | str]
    baseline: Variant | str | None = None

    data: Any = field(default=None, repr=False)  # a path, a DataFrame, or a Dataset of (input, target)
    should_use: Any = field(default=None, repr=False)  # where each sample's evidence lies
    must_not_use: Any = field(default=None, repr=False)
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
        require_known("removal", self.removal or self.task.features.removals[0], self.task.features.removals)
        has_annotation = self.should_use is not None or self.must_not_use is not None
        if has_annotation and self.task.needs_completing:
            raise BadInput("`should_use` and `must_not_use` don't apply to a question's sources. Leave them out.")
        self._check_variants()
        frame = self.data.frame if isinstance(self.data, FrameRows) else self.data
        if is_frame(frame) and not self.task.needs_completing:
            object.__setattr__(self, "data", self._rows_of(frame))

    @property
    def fold_count(self) -> int:
        if self.all_pretrained:
            return 1
        return len(self.folds) if isinstance(self.folds, tuple) else int(self.folds)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(**self.group(Thresholds))

    @property
    def all_pretrained(self) -> bool:
        return bool(self.judged) and all(variant.pretrained for variant in self.judged.values())

    @property
    def forbidden_columns(self) -> list[str]:
        """These are the data's own marked columns that `must_not_use` names. They don't mark the evidence then."""
        named = self.must_not_use if isinstance(self.must_not_use, list | tuple) else [self.must_not_use]
        texts = [name for name in named if isinstance(name, str)]
        return [name for name in self.task.marked_columns(self.data) if name in texts]

    @property
    def knows_its_evidence(self) -> bool:
        return self.should_use is not None or len(self.task.marked_columns(self.data)) > len(self.forbidden_columns)

    @property
    def annotated(self) -> list[str]:
        """These are the settings that a model is held to."""
        has_evidence = self.should_use is not None or (self.task.holds_to_its_marks and self.knows_its_evidence)
        is_given = {SHOULD_USE: has_evidence, MUST_NOT_USE: self.must_not_use is not None}
        return [setting for setting in is_given if is_given[setting]]

    def subject(self, name: str) -> Explanation:
        """`name` is an explanation's, or a model's."""
        return self.explanations.get(name) or self.models[name]

    def variant_of(self, name: str) -> Variant:
        """`name` is an explanation's, a variant's or the baseline's."""
        explanation = self.explanations.get(name)
        variant = explanation.variant if explanation else self.judged.get(name, self.baseline_variant)
        assert variant
        return variant

    def trainings(self, variant: Variant) -> list[tuple[int, int]]:
        """List the fold and repeat of each of a variant's trained models."""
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
    def parts(self) -> list[BaseStudy]:
        """A study has one task. Others may run and be reported with it."""
        return [self]

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        """These are the explanations of all parts, by name."""
        explanations: list[Explanation] = []
        for part in self.parts:
            for variant in part.judged.values():
                if variant.sites:
                    explanations.append(Explanation(part, variant))
                explanations += [Explanation(part, variant, explainer) for explainer in variant.parsed_explainers]
        require_distinct("variants", [explanation.name for explanation in explanations])
        return {explanation.name: explanation for explanation in explanations}

    @property
    def models(self) -> dict[str, Explanation]:
        """Some criteria judge each model itself, whatever saliency it has."""
        return {name: Explanation(self, variant) for name, variant in self.judged.items()}

    def _check_variants(self) -> None:
        names = [self._resolved(variant).name for variant in require_list("variants", self.variants)]
        if self.baseline_variant and self.baseline not in self.variants and self.baseline not in names:
            names.append(self.baseline_variant.name)
        explainer_names = [name for name, explanation in self.explanations.items() if explanation.explainer]
        require_distinct("variants", names + explainer_names)
        taken = [name for name in names if name in RESERVED]
        if taken and not self.task.part:
            raise BadInput(f"{taken[0]!r} can't name a variant. Use text other than {', '.join(RESERVED)}.")
        baseline = self.baseline_variant
        if baseline and baseline.pretrained and not any(variant.pretrained for variant in self.judged.values()):
            raise BadInput("A `pretrained` `baseline` is compared only with `pretrained` variants, and there is none.")

    def _rows_of(self, frame: Any) -> FrameRows:
        if not isinstance(self.task.features, Columns) or type(self.task).open is not Task.open:
            raise BadInput("`data` is a DataFrame, whose rows need task=Task(target=..., features=Columns()).")
        variants = [variant for variant in (*self.judged.values(), self.baseline_variant) if variant]
        boxes = [variant.build for variant in variants if isinstance(variant.build, BlackBox)]
        orders = {tuple(box.classes) for box in boxes if box.classes}
        if len(orders) > 1:
            raise BadInput(
                "The models' `classes_` differ, so they can't share the labels. Judge each in its own study."
            )
        classes = next(iter(orders), ()) if isinstance(self.task.scorer, PredictedClass) else ()
        rows = FrameRows(frame, bool(boxes), classes)
        if rows.columns.texts and len(boxes) < len(variants):
            raise BadInput(
                f"A network takes numbers, and these columns hold none: {listing(rows.columns.texts)}. Give each the "
                "codes that it was trained on, or the type `category` with its values in that order."
            )
        return rows

    def require_saliency(self) -> None:
        """This isn't checked on making a study, so that its sites can be listed first."""
        if self.annotated or self.task.cites(self.data):
            return
        for variant in self.judged.values():
            if not variant.sites and not variant.explainers:
                raise BadInput(
                    f"Variant {variant.name!r} has no `sites` or `explainers` to judge. Name one, or make it the "
                    "`baseline`, or give the study `should_use` or `must_not_use`. "
                    "--faithfulness-sites lists the sites that it could have."
                )

    def _resolved(self, variant: Variant | str) -> Variant:
        return variant if isinstance(variant, Variant) else self._built_in(variant)

    def _built_in(self, name: str) -> Variant:
        raise BadInput(
            f"This task has no built-in variants, such as {name!r}. List your own as variants=[Variant(...)]."
        )
