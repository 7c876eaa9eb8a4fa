"""Which tests a run has: what is asked for, where it applies, and the prerequisites that it brings back."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.experiments.base_study import BaseStudy, Explanation
from faithfulness_tests.harness.options import CRITERIA, PACKAGE, Options
from faithfulness_tests.problems import BadInput, listing, require_known
from faithfulness_tests.store.recipes import is_suites

TAKEN = ("", "all", "faithfulness", "filterwarnings", "parametrize", "skip", "skipif", "usefixtures", "xfail")


@cache
def built_in() -> dict[str, Criterion]:
    """With each one's `needs` and `after`, this is the whole graph of what a test depends on."""
    return {name: vars(import_module(f"{PACKAGE.name}.test_{name}"))[f"test_{name}"].criterion for name in CRITERIA}


def spec_of(node: Any) -> Criterion | None:
    spec = getattr(getattr(node, "function", None), "criterion", None)
    return spec if isinstance(spec, Criterion) else None


def case_of(item: Any) -> Case | None:
    case = item.callspec.params.get("faithfulness_case") if hasattr(item, "callspec") else None
    return case if isinstance(case, Case) else None


def lacks(spec: Criterion, explanation: Explanation) -> str | None:
    """A criterion needs all that its prerequisite does. A user's is about their own variants."""
    if explanation.study.task.part and not is_suites(spec.test):
        return "a variant of the study's own"
    return spec.lacks(explanation) or (lacks(built_in()[spec.after], explanation) if spec.after else None)


class Selection:
    def __init__(self, study: BaseStudy, options: Options, config: pytest.Config) -> None:
        study.require_saliency()
        self.study, self.options = study, options
        self.listed = options.criterion or study.criteria  # None leaves it to each explanation's defaults
        self.known = dict(built_in())  # and the user's own, as they are collected
        self.prerequisites: set[str] = set()
        groups: dict[str, list[Explanation]] = {}
        for name, found in study.explanations.items():
            for group in {name, f"{found.study.task.part}s" if found.study.task.part else found.variant.name}:
                groups.setdefault(group, []).append(found)
        for name in options.variant:
            require_known("variant", name, sorted(groups))
        chosen = [found for name in options.variant or groups for found in groups[name]]
        if options.explainer and not options.model and "all" not in options.explainer:
            for name in options.explainer:
                require_known("explainer", name, {found.explainer.name for found in chosen if found.explainer})
            chosen = [found for found in chosen if found.names["explainer"] in options.explainer]
        self.chosen = [found for found in study.explanations.values() if found in chosen]
        # Naming a criterion's marker or its file asks for it too.
        self.markers = config.getoption("markexpr").replace("(", " ").replace(")", " ").split()
        self.files = [Path(text.partition("::")[0]).name.removesuffix(".py").rpartition(".")[2] for text in config.args]
        self.keywords = config.getoption("keyword")

    def cases(self, test: pytest.Metafunc) -> list[Case]:
        """A test of one `trained_model` has no pooled case."""
        if not (spec := spec_of(test)):
            main = [found for found in self.chosen if found.study is self.study]
            return [Case(found.name, *training) for found in main for training in self.study.trainings(found.variant)]
        self._admit(spec)
        found = [each for each in self.chosen if spec.name in self.prerequisites or self._is_asked(spec, each)]
        return [case for each in found if not lacks(spec, each) for case in _cases(each)]

    def only_informs(self, spec: Criterion) -> bool:
        """`all` doesn't name a criterion."""
        is_listed = spec.name in (*self.options.criterion, *(self.study.criteria or ()))
        return spec.informs_unless_named and not (is_listed or self._is_named(spec) or spec.name in self.keywords)

    def check(self, items: list[pytest.Item], accepted: Iterable[str]) -> None:
        """After collection, when the user's own criteria are known."""
        for name in (*(self.study.criteria or ()), *self.options.criterion):
            try:
                require_known("criterion", name, [*self.known, "all"])
            except BadInput as problem:
                raise BadInput(f"{problem} For one of your own, give pytest its test file too.") from None
        for name in accepted:  # one that is unlike any may be the user's own, in a file that isn't collected now
            if get_close_matches(name, self.known, cutoff=0.8) or re.fullmatch(r"wp\W?\d", name, re.I):
                require_known(f"criterion in {self.study.accepted},", name, self.known)
        tests = [_identity(item) for item in items if spec_of(item)]
        if len(set(tests)) < len(tests):
            twice = next(name for name, case in tests if tests.count((name, case)) > 1)
            raise BadInput(f"The criterion {twice!r} is collected twice, or parametrized. Write a function for each.")
        ours = any(map(case_of, items))
        for name, notes in self.not_applying().items():
            anywhere = any(not lacks(self.known[name], found) for found in self.study.explanations.values())
            if not anywhere and (name in (self.listed or ()) or (self._is_named(self.known[name]) and not ours)):
                raise BadInput(f"{notes[0]}.")

    def not_applying(self) -> dict[str, list[str]]:
        """By criterion, why it is left out where it was asked for."""
        notes: dict[str, list[str]] = {}
        for name, spec in self.known.items():
            applies = [found for found in self.study.explanations.values() if not lacks(spec, found)]
            only_by_all = "all" in (self.listed or ()) and name not in (self.listed or ()) and not self._is_named(spec)
            if any(need.of_task for need in spec.all_needs) and (applies or only_by_all):
                continue  # it is about another task
            if self.only_informs(spec):
                continue  # nobody will miss it
            reasons: dict[str, list[str]] = {}
            for found in self.chosen:
                lacking = lacks(spec, found) if found.study is self.study and self._is_asked(spec, found) else None
                if lacking and not any(other.variant is found.variant for other in applies):
                    reasons.setdefault(lacking, []).append(found.name)
            if reasons:
                notes[name] = [
                    f"The {name} criterion doesn't apply to {listing(names)}: it needs {lacking}"
                    for lacking, names in reasons.items()
                ]
        return notes

    def expected(self) -> set[tuple[str, Case]]:
        """All that the study itself asks for, and the command beside it."""
        return {
            (name, case)
            for name, spec in self.known.items()
            for found in self.study.explanations.values()
            if not lacks(spec, found) and (self._is_asked(spec, found) or self._lists(self.study.criteria, spec, found))
            for case in _cases(found)
        }

    def add_prerequisites(self, items: list[pytest.Item]) -> None:
        """Give each dependent test its pooled prerequisite, so that no gate is green through skips alone."""
        selected = set(map(_identity, items))
        collected: dict[Any, pytest.Item] = {}
        for item in list(items):
            spec, case = spec_of(item), case_of(item)
            if spec and spec.after and case and (wanted := (spec.after, Case(case.variant, None))) not in selected:
                if spec.after not in self.prerequisites:
                    self.prerequisites.add(spec.after)
                    collected |= _collect(item, spec.after)
                selected.add(wanted)
                items.insert(items.index(item), collected[wanted])

    def _admit(self, spec: Criterion) -> None:
        if is_suites(spec.test):
            return
        if spec.name in TAKEN or self.known.setdefault(spec.name, spec) is not spec:
            raise BadInput(f"The name of the criterion {spec.test.__name__} is taken. Give that function another.")
        if spec.after:
            require_known("criterion to come after", spec.after, [n for n, c in built_in().items() if not c.after])

    def _is_asked(self, spec: Criterion, found: Explanation) -> bool:
        return self._is_named(spec) or self._lists(self.listed, spec, found)

    def _is_named(self, spec: Criterion) -> bool:
        return spec.name in self.markers or spec.test.__module__.rpartition(".")[2] in self.files

    def _lists(self, listed: Sequence[str] | None, spec: Criterion, found: Explanation) -> bool:
        if not is_suites(spec.test) and listed is not self.options.criterion:
            return True  # collecting it asks for it, unless the command lists others
        return spec.name in found.default_criteria if listed is None else bool({spec.name, "all"} & set(listed))


def _cases(found: Explanation) -> list[Case]:
    return [Case(found.name, fold) for fold in found.folds]


def _identity(item: pytest.Item) -> tuple[str | None, Case | None]:
    spec = spec_of(item)
    return spec.name if spec else None, case_of(item)


def _collect(sibling: pytest.Item, criterion: str) -> dict[Any, pytest.Item]:
    own_module = sibling.getparent(pytest.Module)
    assert own_module and own_module.parent
    module = pytest.Module.from_parent(own_module.parent, path=PACKAGE / f"test_{criterion}.py")
    return {_identity(item): item for item in module.collect() if isinstance(item, pytest.Item)}
