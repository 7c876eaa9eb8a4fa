"""The study that users write: of any task, with colour constancy as the default, and perhaps digits beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial

import tcc_models
from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.papers.colour_constancy.settings import SALIENCY_VARIANTS, ColourSettings, ColourStudy
from faithfulness_tests.papers.colour_constancy.task import ColourConstancy
from faithfulness_tests.papers.digits.settings import Digits
from faithfulness_tests.papers.digits.task import DigitClassification
from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.settings import Effort, Thresholds, Training
from faithfulness_tests.tasks.task import Task
from tcc_models.variants import DESIGNS, same_network_as


@dataclass(frozen=True, kw_only=True)
class Study(ColourStudy):
    """docs/reference.md explains each setting, by the group that it comes from."""

    task: Task = field(default_factory=ColourConstancy)
    variants: Sequence[Variant | str] = SALIENCY_VARIANTS
    digits: Digits | None = None

    _keyed_bases = ColourSettings, Training, Effort, Thresholds

    @cached_property
    def parts(self) -> list[BaseStudy]:
        return [self, self._of_digits(self.digits)] if self.digits else [self]

    @property
    def unused_settings(self) -> list[str]:
        """Names the settings that this study's task doesn't use, so that the report leaves them out."""
        return [] if isinstance(self.task, ColourConstancy) else [field.name for field in fields(ColourSettings)]

    def _of_digits(self, digits: Digits) -> BaseStudy:
        shared = {name: getattr(self, name) for name in ("repeats", "seed", "precision", "threads")}
        shared |= {name: getattr(digits, name) for name in ("epochs", "batch_size", "learning_rate")}
        shared |= self.group(Thresholds)
        # These margins are in the main task's unit, so the digits take the defaults.
        shared |= {name: getattr(Thresholds, name) for name in ("unchanged", "deletion_margin")}
        variants = digits.variants(self.scale) if digits.methods else []
        folds = BaseStudy.folds if isinstance(self.folds, tuple) else self.folds
        return type(self)(task=DigitClassification(digits), variants=variants, folds=folds, **shared)

    def _check_variants(self) -> None:
        if self.digits is not None and not isinstance(self.digits, Digits):
            raise BadInput(f"`digits` is {self.digits!r}. Write digits=Digits().")
        if not isinstance(self.task, ColourConstancy):
            self.refuse_colour_settings()
        else:
            explained = [name for name, variant in self.judged.items() if variant.explainers]
            if explained and not self.task.is_aimed:
                raise BadInput(
                    f"Variant {explained[0]!r} has `explainers`, which explain a class. Name the study's `task`."
                )
        super()._check_variants()

    def _built_in(self, name: str) -> Variant:
        if not isinstance(self.task, ColourConstancy):
            return super()._built_in(name)
        require_known("variant", name, DESIGNS)
        weights = {"encoder_weights": str(self.encoder_weights)} if self.scale == "paper" else {}
        build = partial(tcc_models.build, same_network_as(name), self.scale, **weights)  # type: ignore[arg-type]
        return Variant(name, build, DESIGNS[name].sites, twin=partial(build, twin=True))


# The two built-in studies. Adapt one with `dataclasses.replace`.
QUICK = Study(
    name="quick",
    baseline="B",
    criteria=("accuracy", "wp1", "placement", "wp2", "divergence", "lda_alignment", "lda_digits"),
    digits=Digits(),
)

PAPER = replace(
    QUICK,
    name="paper",
    scale="paper",
    frame_size=512,
    epochs=500,
    batch_size=1,
    learning_rate=3e-5,
    optimizer="rmsprop",
    schedule="constant",
    augment=True,
    precision="auto",
    adversary_sequences=None,
    digits=Digits(per_class=None, epochs=10, batch_size=64, learning_rate=3e-4),
)
