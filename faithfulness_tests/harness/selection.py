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
    """Return the suite's criteria by name. Their `needs` and `after` are the whole graph of what a test depends on."""
    criteria = {}
    for name in CRITERIA:
        module = import_module(f"{PACKAGE.name}.test_{name}")
        criteria[name] = vars(module)[f"test_{name}"].criterion
    return criteria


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
    if lacking := spec.lacks(explanation):
        return lacking
    return lacks(built_in()[spec.after], explanation) if spec.after else None


class Selection:
    def __init__(self, study: BaseStudy, options: Options, config: pytest.Config) -> None:
        study.require_saliency()
        self.study = study
        self.options = options
        self.listed = options.criterion or study.criteria  # None leaves it to each explanation's defaults
        self.known = dict(built_in())  # and the user's own, as they are collected
        self.prerequisites: set[str] = set()
        self.chosen = _chosen(study, options)
        self.chosen_models = _chosen_models(study, options, self.chosen)
        # Naming a criterion's marker or its file asks for it too.
        self.markers = config.getoption("markexpr").replace("(", " ").replace(")", " ").split()
        self.files = [_module_name(argument) for argument in config.args]
        self.is_narrowed = any(
            config.getoption(f"faithfulness_{name}") for name in ("variant", "explainer", "criterion")
        )
        self.keywords = config.getoption("keyword")

    def cases(self, test: pytest.Metafunc) -> list[Case]:
        """A test of one `trained_model` has no pooled case."""
        spec = spec_of(test)
        cases: list[Case] = []
        if not spec:
            for explanation in self.chosen:
                if explanation.study is self.study:
                    trainings = self.study.trainings(explanation.variant)
                    cases += [Case(explanation.name, fold, repeat) for fold, repeat in trainings]
            return cases
        self._admit(spec)
        for explanation in self._chosen_for(spec):
            is_wanted = spec.name in self.prerequisites or self._is_asked(spec, explanation)
            if is_wanted and not lacks(spec, explanation):
                cases += _cases(explanation)
        return cases

    def only_informs(self, spec: Criterion) -> bool:
        """`all` doesn't name a criterion."""
        is_listed = spec.name in (*self.options.criterion, *(self.study.criteria or ()))
        return spec.informs_unless_named and not (is_listed or self._is_named(spec) or spec.name in self.keywords)

    def check(self, items: list[pytest.Item], accepted: Iterable[str]) -> None:
        """Refuse criteria that are unknown, doubled or of no use. Only after collection are the user's own known."""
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
        has_our_tests = any(map(case_of, items))
        for name, notes in self.not_applying().items():
            spec = self.known[name]
            if any(not lacks(spec, explanation) for explanation in spec.subjects(self.study)):
                continue
            is_listed = name in (self.listed or ())
            if is_listed or (self._is_named(spec) and not has_our_tests):
                raise BadInput(f"{notes[0]}.")

    def not_applying(self) -> dict[str, list[str]]:
        """Say for each criterion why it is left out where it was asked for."""
        listed = self.listed or ()
        notes: dict[str, list[str]] = {}
        for name, spec in self.known.items():
            applies = [explanation for explanation in spec.subjects(self.study) if not lacks(spec, explanation)]
            only_by_all = "all" in listed and name not in listed and not self._is_named(spec)
            if any(need.of_task for need in spec.all_needs) and (applies or only_by_all):
                continue  # it is about another task
            if self.only_informs(spec):
                continue  # nobody will miss it
            reasons: dict[str, list[str]] = {}
            for explanation in self._chosen_for(spec):
                if explanation.study is not self.study or not self._is_asked(spec, explanation):
                    continue
                lacking = lacks(spec, explanation)
                if lacking and not any(other.variant is explanation.variant for other in applies):
                    reasons.setdefault(lacking, []).append(explanation.name)
            if reasons:
                notes[name] = [
                    f"The {name} criterion doesn't apply to {listing(names)}: it needs {lacking}"
                    for lacking, names in reasons.items()
                ]
        return notes

    def expected(self) -> set[tuple[str, Case]]:
        """Return all the tests that the study itself asks for, and those that the command asks for beside them."""
        tests: set[tuple[str, Case]] = set()
        for name, spec in self.known.items():
            for explanation in spec.subjects(self.study):
                if lacks(spec, explanation):
                    continue
                if self._is_asked(spec, explanation) or self._lists(self.study.criteria, spec, explanation):
                    tests.update((name, case) for case in _cases(explanation))
        return tests

    def of_the_settings(self) -> set[tuple[str, Case]] | None:
        """Return the tests that the study and an ini file ask for together. It is None if the command narrows those."""
        if self.is_narrowed:
            return None
        tests: set[tuple[str, Case]] = set()
        for name, spec in self.known.items():
            for explanation in self._chosen_for(spec):
                if self._is_asked(spec, explanation) and not lacks(spec, explanation):
                    tests.update((name, case) for case in _cases(explanation))
        return tests

    def add_prerequisites(self, items: list[pytest.Item]) -> None:
        """Give each dependent test its pooled prerequisite, so that no gate is green through skips alone."""
        selected = set(map(_identity, items))
        collected: dict[Any, pytest.Item] = {}
        for item in list(items):
            spec = spec_of(item)
            case = case_of(item)
            if not (spec and spec.after and case):
                continue
            prerequisite = (spec.after, Case(case.variant, None))
            if prerequisite in selected:
                continue
            if spec.after not in self.prerequisites:
                self.prerequisites.add(spec.after)
                collected |= _collect(item, spec.after)
            selected.add(prerequisite)
            items.insert(items.index(item), collected[prerequisite])

    def _admit(self, spec: Criterion) -> None:
        if is_suites(spec.test):
            return
        if spec.name in TAKEN or self.known.setdefault(spec.name, spec) is not spec:
            raise BadInput(f"The name of the criterion {spec.test.__name__} is taken. Give that function another.")
        if spec.after:
            independent = [name for name, criterion in built_in().items() if not criterion.after]
            require_known("criterion to come after", spec.after, independent)

    def _chosen_for(self, spec: Criterion) -> list[Explanation]:
        return self.chosen_models if spec.of_model else self.chosen

    def _is_asked(self, spec: Criterion, explanation: Explanation) -> bool:
        return self._is_named(spec) or self._lists(self.listed, spec, explanation)

    def _is_named(self, spec: Criterion) -> bool:
        return spec.name in self.markers or spec.test.__module__.rpartition(".")[2] in self.files

    def _lists(self, listed: Sequence[str] | None, spec: Criterion, explanation: Explanation) -> bool:
        if not is_suites(spec.test) and listed is not self.options.criterion:
            return True  # collecting it asks for it, unless the command lists others
        if spec.runs_unlisted and listed is not self.options.criterion and not lacks(spec, explanation):
            lists_one = any(self.known[name].runs_unlisted for name in listed or () if name in self.known)
            if not lists_one:
                return True  # or an annotation would be ignored in silence
        if listed is None:
            return spec.name in explanation.default_criteria
        return bool({spec.name, "all"} & set(listed))


def _chosen(study: BaseStudy, options: Options) -> list[Explanation]:
    """Return the explanations that the options for variants and explainers leave, in the study's order."""
    # An explanation is chosen by its own name, or with the rest of its variant or of its part of the study.
    groups: dict[str, list[Explanation]] = {name: [] for name in study.models}
    for name, explanation in study.explanations.items():
        part = explanation.study.task.part
        wider_name = f"{part}s" if part else explanation.variant.name
        for group in {name, wider_name}:
            groups.setdefault(group, []).append(explanation)
    for name in options.variant:
        require_known("variant", name, sorted(groups))
    chosen: list[Explanation] = []
    for name in options.variant or groups:
        chosen += groups[name]
    if options.explainer and not options.model and "all" not in options.explainer:
        explainer_names = {explanation.explainer.name for explanation in chosen if explanation.explainer}
        for name in options.explainer:
            require_known("explainer", name, explainer_names)
        chosen = [explanation for explanation in chosen if explanation.names["explainer"] in options.explainer]
    return [explanation for explanation in study.explanations.values() if explanation in chosen]


def _chosen_models(study: BaseStudy, options: Options, chosen: list[Explanation]) -> list[Explanation]:
    """A model is chosen with any of its saliency. Choosing an explainer doesn't excuse another model."""
    names = {*options.variant, *(explanation.variant.name for explanation in chosen if explanation.study is study)}
    return [model for name, model in study.models.items() if name in names or not options.variant]


def _module_name(argument: str) -> str:
    """Return the last name of the module that an argument of pytest's gives, as a file or in dotted form."""
    path = Path(argument.partition("::")[0])
    return path.name.removesuffix(".py").rpartition(".")[2]


def _cases(explanation: Explanation) -> list[Case]:
    return [Case(explanation.name, fold) for fold in explanation.folds]


def _identity(item: pytest.Item) -> tuple[str | None, Case | None]:
    spec = spec_of(item)
    return spec.name if spec else None, case_of(item)


def _collect(sibling: pytest.Item, criterion: str) -> dict[Any, pytest.Item]:
    sibling_module = sibling.getparent(pytest.Module)
    assert sibling_module and sibling_module.parent
    module = pytest.Module.from_parent(sibling_module.parent, path=PACKAGE / f"test_{criterion}.py")
    return {_identity(item): item for item in module.collect() if isinstance(item, pytest.Item)}
