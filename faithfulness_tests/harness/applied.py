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
    """Among the `names`. A criterion of the user's may read any threshold."""
    idle: set[str] = set()
    if all(is_suites(criterion.test) for criterion in criteria):
        idle |= {name for criterion in built_in().values() for name in criterion.settings}
        idle -= {name for criterion in criteria for name in criterion.settings}
    idle |= set(OF_TRAINING) if study.all_pretrained else set()
    idle |= set(OF_FILES) if study.data is None else set()
    idle |= {"encoder_weights"} if study.scale != "paper" else set()
    idle |= {"rule"} if study.rule == Study.rule else set()
    idle |= {name for name in names if name.startswith("digits.") and not has_digits}
    return [name for name in names if name not in idle]
