"""Before a served model is asked anything but a probe: how many calls and tokens the run may need."""

from typing import cast

import numpy as np

from faithfulness_tests.criteria.citations.falls import asked_questions
from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.deletion.scoring import SHARES
from faithfulness_tests.data.questions import Questions
from faithfulness_tests.engine.endpoint import Endpoint
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.explainers.methods.by_removal import SHAP_ORDERS
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.words import CITATIONS

REMOVALS_PER_MAP = 2 * len(SHARES)  # from both of its ends
OTHER_MAPS = 8  # the blind ones, the simple ones, and the reference's


def calls_needed(experiment: Experiment, tests: list[tuple[Criterion, Case]]) -> list[str]:
    """Write a line for each served model. It gives the most that an empty store may need."""
    lines = []
    for name, variant in experiment.study.judged.items():
        if not isinstance(variant.build, Endpoint):
            continue
        subjects = [(spec, experiment.study.subject(case.variant)) for spec, case in tests]
        its_tests = [(spec, subject) for spec, subject in subjects if subject.variant is variant]
        if not its_tests:
            continue
        explainers = {subject.name: subject.explainer for _, subject in its_tests if subject.explainer}
        audits = any(spec.name == CITATIONS for spec, _ in its_tests)
        calls, tokens = _at_most(Trial(experiment, name, 0, 0), list(explainers.values()), audits)
        lines.append(
            f"{name} needs at most {calls:,} calls to {variant.build.url}, of {tokens:,} tokens in all, and a short "
            "probe after each batch. No call that is in the store is made again"
        )
    return lines


def _at_most(trial: Trial, explainers: list[Explainer], audits: bool) -> tuple[int, int]:
    questions = cast(Questions, trial.split.samples)
    prompter = cast(QuestionAnswering, trial.study.task).prompter
    explained = np.bincount([questions.row_of(index) for index in trial.split.test], minlength=len(questions.rows))
    firsts = asked_questions(trial) if audits else questions.first_of_each(trial.split.test)
    calls = 0
    tokens = 0
    for index in firsts.tolist():
        row = questions.rows[index]
        count = len(row.sources)
        removals = 2 * count + 2 if audits else count + 2
        if explainers:
            by_removal = sum(explainer.traits.passes for explainer in explainers if explainer.traits.by_removal)
            by_removal += SHAP_ORDERS * count  # which grows with the sources
            for_a_statement = 2 * count + by_removal + REMOVALS_PER_MAP * (len(explainers) + OTHER_MAPS)
            removals += int(explained[row.number]) * for_a_statement
        its_calls = min(removals, 2**count) + (row.response is None)
        text = prompter.text(row, range(count)) + (row.response or "")
        length = len(prompter.tokenizer(text, verbose=False)["input_ids"]) + 2  # a separator, and the one it writes
        calls += its_calls
        tokens += its_calls * (length + (questions.longest_answer if row.response is None else 0))
    return calls, tokens
