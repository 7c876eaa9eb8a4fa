"""What a criterion's test is written with: the `criterion` decorator and the `judge` fixture's class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from faithfulness_tests.outcomes import NotPassed, Unfaithful

if TYPE_CHECKING:
    from faithfulness_tests.statistics.units import Folds
    from faithfulness_tests.statistics.verdicts import Judgement
    from faithfulness_tests.store.experiment import Experiment
    from faithfulness_tests.store.jobs import Job
    from faithfulness_tests.store.trials import Measurement

Test = TypeVar("Test", bound=Callable[..., None])


@dataclass(frozen=True)
class Criterion:
    name: str
    probes: Sequence[Measurement]
    after: str | None = None  # skipped unless this criterion's pooled test passes
    digits: bool = False  # judges the digit study's attribution methods, not the variants
    baseline: bool = False  # also measures the study's baseline
    published: bool = False  # has a published rule, which measures all of the study's variants
    failure: type[NotPassed] = Unfaithful
    must_decide: bool = True  # whether an inconclusive pooled test blocks the gate
    of_recipe: bool = False  # claims that any such training would do, and not that these trained models do
    counts: bool = True  # whether its pass says anything about the model


def criterion(name: str, *probes: Measurement, **options: Any) -> Callable[[Test], Test]:
    """Make a test a criterion: it runs per variant and fold, and pooled, once its probes have been measured."""
    spec = Criterion(name, probes, **options)
    return lambda test: getattr(pytest.mark, name)(pytest.mark.faithfulness.with_args(spec)(test))


@dataclass(frozen=True)
class Case:
    variant: str
    fold: int | None  # None is pooled
    repeat: int = 0  # only a user's own test has a case per repeat

    @property
    def id(self) -> str:
        repeat = f"-repeat{self.repeat}" if self.repeat else ""
        return f"{self.variant}-{'pooled' if self.fold is None else f'fold{self.fold}'}{repeat}"


class Judge:
    """One test's measurements, and where its verdict goes."""

    def __init__(
        self, experiment: Experiment, spec: Criterion, case: Case, conclude: Callable[[Judgement], None]
    ) -> None:
        self.experiment, self.spec, self.case, self.conclude = experiment, spec, case, conclude
        self.study, self.variant = experiment.study, case.variant
        self.crashed: set[str] = set()  # other variants, whose errors are theirs alone

    @property
    def folds(self) -> Folds:
        """The variant's measurements: on one fold, or on all for the pooled test."""
        return self._measured(self.variant, self.case.fold)

    @property
    def baseline_folds(self) -> Folds:
        assert self.study.baseline_variant
        return self._measured(self.study.baseline_variant.name, self.case.fold)

    @property
    def family(self) -> dict[str, Folds | None]:
        """Every variant of the study on every fold, whichever tests were selected."""
        return {name: None if name in self.crashed else self._measured(name, None) for name in self.study.judged}

    def jobs(self) -> list[Job]:
        names = [self.variant]
        if self.spec.baseline and self.study.baseline_variant:
            names.append(self.study.baseline_variant.name)
        return [job for name in names for fold in self._jobs(name, self.case.fold) for job in fold]

    def family_jobs(self) -> dict[str, list[Job]]:
        names = self.study.judged if self.spec.published and self.study.rule == "published" else ()
        return {name: [job for fold in self._jobs(name, None) for job in fold] for name in names}

    def _jobs(self, name: str, fold: int | None) -> list[list[Job]]:
        trainings = self.experiment.trainings(fold)
        return [[self.experiment.job(probe, name, *training) for probe in self.spec.probes] for training in trainings]

    def _measured(self, name: str, fold: int | None) -> Folds:
        return [
            {k: v for job in jobs for k, v in self.experiment.arrays(job).items()} for jobs in self._jobs(name, fold)
        ]
