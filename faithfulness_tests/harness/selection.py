"""Which tests a run has: their cases, and the prerequisites that a selection brings back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.harness.options import CRITERIA, PACKAGE, Options
from faithfulness_tests.judge import Case, Criterion
from faithfulness_tests.problems import require_known
from faithfulness_tests.study import Study


def spec_of(node: pytest.Item) -> Criterion | None:
    marker = node.get_closest_marker("faithfulness")
    return marker.args[0] if marker else None


def case_of(item: Any) -> Case | None:
    case = item.callspec.params.get("faithfulness_case") if hasattr(item, "callspec") else None
    return case if isinstance(case, Case) else None


class Selection:
    def __init__(self, study: Study, options: Options, config: pytest.Config) -> None:
        self.study, self.narrowed = study, bool(options.variant)
        self.prerequisites: set[str] = set()
        self.offered: set[tuple[str, Case]] = set()
        digits = list(study.digits.variants) if study.digits else []
        groups = {name: [name] for name in (*study.judged, *digits)} | ({"digits": digits} if digits else {})
        for name in options.variant:
            require_known("variant", name, groups)
        chosen = {variant for name in options.variant or groups for variant in groups[name]}
        self.variants = [name for name in study.judged if name in chosen]
        self.digit_variants = [name for name in digits if name in chosen]
        # Naming a criterion's marker or its file asks for it too.
        files = [Path(argument.partition("::")[0]).name.removesuffix(".py") for argument in config.args]
        named = re.findall(r"\w+", config.getoption("markexpr")) + [file.rpartition("test_")[2] for file in files]
        self.own_criteria = _expanded(study.asked_criteria)
        self.criteria = _expanded(options.criterion or study.asked_criteria) | set(named) & set(CRITERIA)

    def cases(self, spec: Criterion | None) -> list[Case]:
        """A test of the user's own, with no criterion, has no pooled case."""
        if spec and spec.baseline and not self.study.baseline:
            return []
        folds = [*range(self.study.folds), *([None] if spec else [])]
        names = self.digit_variants if spec and spec.digits else self.variants
        repeats = range(1 if spec else self.study.repeats)
        cases = [Case(name, fold, repeat) for name in names for fold in folds for repeat in repeats]
        self.offered |= {(spec.name, case) for case in cases if spec and spec.name in self.criteria}
        return cases

    def is_whole(self, selected: list[tuple[str, Case]]) -> bool:
        """Whether these tests are all that the study itself asks for."""
        expected = self.own_criteria - ({"accuracy"} if not self.study.baseline else set())
        expected -= {"lda_digits"} if not self.study.digits else set()
        absent = expected - {name for name, _ in selected} if self.study.judged else set()
        return not self.narrowed and not absent and self.offered <= set(selected)

    def is_asked(self, item: pytest.Item) -> bool:
        spec = spec_of(item)
        unasked = set(CRITERIA) - self.criteria - self.prerequisites
        return case_of(item) is not None and not (spec and spec.name in unasked)

    def add_prerequisites(self, items: list[pytest.Item]) -> dict[pytest.Item, pytest.Item]:
        """Give each dependent test its pooled prerequisite, so that no gate is green through skips alone."""
        selected = {_identity(item): item for item in items}
        collected: dict[str, dict[Any, pytest.Item]] = {}
        prerequisites = {}
        for item in list(items):
            spec, case = spec_of(item), case_of(item)
            if spec and spec.after and case:
                wanted = (spec.after, Case(case.variant, None))
                if wanted not in selected:
                    if spec.after not in collected:
                        self.prerequisites.add(spec.after)
                        collected[spec.after] = _collect(item, spec.after)
                    selected[wanted] = collected[spec.after][wanted]
                    items.insert(items.index(item), selected[wanted])
                prerequisites[item] = selected[wanted]
        return prerequisites


def _expanded(criteria: Sequence[str]) -> set[str]:
    return set(CRITERIA if "all" in criteria else criteria)


def _identity(item: pytest.Item) -> tuple[str | None, Case | None]:
    spec = spec_of(item)
    return spec.name if spec else None, case_of(item)


def _collect(sibling: pytest.Item, criterion: str) -> dict[Any, pytest.Item]:
    own_module = sibling.getparent(pytest.Module)
    assert own_module and own_module.parent
    module = pytest.Module.from_parent(own_module.parent, path=PACKAGE / f"test_{criterion}.py")
    return {_identity(item): item for item in module.collect() if isinstance(item, pytest.Item)}
