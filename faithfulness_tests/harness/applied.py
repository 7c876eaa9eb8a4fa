"""Which of a study's settings had any effect on a run."""

from collections.abc import Collection
from dataclasses import fields

from faithfulness_tests.criteria.criterion import Criterion
from faithfulness_tests.harness.selection import built_in
from faithfulness_tests.settings import Training
from faithfulness_tests.store.recipes import is_suites
from faithfulness_tests.study import Study

OF_TRAINING = (*(field.name for field in fields(Training) if field.name != "threads"), "augment", "folds", "repeats")
OF_FILES = ("frame_step", "black_level", "white_level", "transfer", "pan_photos")


def applied(study: Study, names: Collection[str], criteria: Collection[Criterion], has_digits: bool) -> list[str]:
    """Return the settings among `names` that had an effect. A criterion of the user's may read any threshold."""
    idle: set[str] = set()
    if all(is_suites(criterion.test) for criterion in criteria):
        for criterion in built_in().values():
            idle.update(criterion.settings)
        for criterion in criteria:
            idle.difference_update(criterion.settings)
    if study.all_pretrained:
        idle.update(OF_TRAINING)
    if study.data is None:
        idle.update(OF_FILES)
    if study.scale != "paper":
        idle.add("encoder_weights")
    if study.rule == Study.rule:
        idle.add("rule")
    if not has_digits:
        idle.update(name for name in names if name.startswith("digits."))
    return [name for name in names if name not in idle]
