"""How a test becomes a criterion."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from faithfulness_tests.criteria.needs import Imposable, Labelled, Need, Readable
from faithfulness_tests.discovery import defined_in
from faithfulness_tests.outcomes import NotPassed, Unfaithful
from faithfulness_tests.problems import require_known

if TYPE_CHECKING:
    from faithfulness_tests.criteria.measurement import Measurement
    from faithfulness_tests.experiments.base_study import BaseStudy, Explanation

Test = TypeVar("Test", bound=Callable[..., None])


@cache
def measurements() -> dict[str, Measurement]:
    """Return the suite's own measurements, by name."""
    from faithfulness_tests.criteria.measurement import Measurement

    definitions = defined_in("criteria/**/*.py", "illustrations/*.py", "papers/*/*.py")
    return {definition.what: definition for definition in definitions if isinstance(definition, Measurement)}


@dataclass(frozen=True, eq=False)
class Criterion:
    test: Callable[..., None]
    needs: Sequence[Need]
    source: str = ""
    title: str = ""
    measures: Sequence[Callable[..., Any] | str] = ()  # functions, or the names of the suite's measurements
    after: str | None = None  # skipped unless this criterion's pooled test passes
    of_recipe: bool = False  # its intervals are between trainings, since two recipes are compared
    # The rest are for the suite's own.
    settings: Sequence[str] = ()  # those that it reads, and some other criterion doesn't
    must_decide: bool = True  # whether an inconclusive pooled test blocks the gate
    informs_unless_named: bool = False  # it blocks the gate only if the user asks for it by name
    of_model: bool = False  # it judges each model once, and none of its saliency
    runs_unlisted: bool = False  # wherever it applies, unless the study lists one such criterion
    counts: bool = True  # whether its pass says anything about the model
    failure: type[NotPassed] = Unfaithful
    if_learned: bool = True  # whether a model that has not learned is inconclusive, whatever the test says
    published: bool = False  # whether the published rule decides instead, under `rule="published"`
    fails_alone: Callable[..., None] | None = None  # judges one model of a pool, where the test has no error rate
    stops_by: Callable[..., Any] | None = None  # the rule by which a measurement of deletion scores stops early

    @property
    def name(self) -> str:
        return self.test.__name__.removeprefix("test").removeprefix("_")

    @cached_property
    def measurements(self) -> list[Measurement]:
        """A criterion that can impose masks gets WP1's controls, unless it names other measurements of the suite's."""
        from faithfulness_tests.criteria.measurement import as_measurement

        built_in = measurements()
        names = [entry for entry in self.measures if isinstance(entry, str)]
        for name in names:
            require_known("measurement", name, built_in)
        implied = ["errors", "controls"] if Imposable in self.needs and not names else ["errors"]
        if any(built_in[name].says_whose for name in names):
            implied = []
        listed: list[Measurement] = []
        for entry in (*implied, *self.measures):
            measurement = built_in[entry] if isinstance(entry, str) else as_measurement(entry)
            if measurement.takes("rule"):
                measurement = replace(measurement, rule=self.stops_by)
            listed.append(measurement)
        return listed

    @cached_property
    def all_needs(self) -> list[Need]:
        """These include the needs of its measurements. One that only another task can meet comes first."""
        needs = list(self.needs)
        for measurement in self.measurements:
            needs += measurement.needs
        return sorted(needs, key=lambda need: not need.of_task)

    def subjects(self, study: BaseStudy) -> list[Explanation]:
        return list((study.models if self.of_model else study.explanations).values())

    def lacks(self, explanation: Explanation) -> str | None:
        return next((need.lacking for need in self.all_needs if not need.is_met(explanation)), None)

    def described(self) -> dict[str, Any]:
        """Describe it for the report. The test's docstring gives the claim, and after an empty line the rule."""
        from faithfulness_tests.store.recipes import is_suites

        claim, _, rule = (inspect.getdoc(self.test) or "").partition("\n\n")
        return {
            "title": self.title or self.name.replace("_", " ").capitalize(),
            "claim": " ".join(claim.split()),
            "rule": " ".join(rule.split()),
            "source": self.source,
            "of_faithfulness": self.counts and self.failure is Unfaithful,
            "of_model": self.of_model,
            "published": self.published,
            "built_in": is_suites(self.test),
        }


def criterion(*, needs: Need | Sequence[Need] = Readable, **options: Any) -> Callable[[Test], Test]:
    """Run a test for each variant or explainer that meets its needs: on each fold, and pooled. See docs/criteria.md."""
    listed = list(needs) if isinstance(needs, Sequence) else [needs]
    if not all(isinstance(need, Need) for need in listed):
        raise TypeError(f"`needs` is {needs!r}. Give Readable, Imposable or Trainable, or a list of them.")
    if options.get("after") == "wp1":
        listed.append(Labelled)  # WP1 can do without labels, but what builds on it compares errors
    functions = [entry for entry in options.get("measures", ()) if not isinstance(entry, str)]
    names = [getattr(function, "__name__", "") for function in functions]
    if not all(map(str.isidentifier, names)) or len(set(names)) < len(names):
        raise TypeError("`measures` must list functions that each have a name of their own, as `def` gives them.")

    def marked(test: Test) -> Test:
        missing = {"trained_models", "verdict"} - set(inspect.signature(test).parameters)
        if missing:
            raise TypeError(f"{test.__name__} is a criterion, so it must take the fixture `{min(missing)}`.")
        test.criterion = Criterion(test, listed, **options)  # type: ignore[attr-defined]
        return pytest.mark.faithfulness(test)

    return marked


@dataclass(frozen=True)
class Case:
    variant: str  # or an explainer of one, as in "resnet/grad-cam"
    fold: int | None  # None is pooled
    repeat: int = 0  # only a test of one `trained_model` has a case per repeat

    @property
    def id(self) -> str:
        repeat = f"-repeat{self.repeat}" if self.repeat else ""
        fold = "pooled" if self.fold is None else f"fold{self.fold}"
        return f"{self.variant}-{fold}{repeat}"
