"""Which of a study's settings had any effect on a run."""

from collections.abc import Collection
from dataclasses import fields

from faithfulness_tests.criteria import Criterion
from faithfulness_tests.papers.study import Study
from faithfulness_tests.settings import Training
from faithfulness_tests.store.recipes import is_suites

BY_REMOVAL = ("deletion", "model_randomisation", "label_randomisation", "class_sensitivity")
BY_DISTANCE = ("wp1", "wp2", "divergence", "counterfactual", "adversarial")
READERS = {  # a setting that isn't here counts for any criterion
    "rule": ("wp1", "wp2"),
    "accuracy_margin": ("accuracy",),
    "smallest_gain": (*BY_DISTANCE, "erasure", "model_randomisation", "label_randomisation"),
    "unchanged": ("wp1", "counterfactual", "adversarial"),
    "divergence_minimum": BY_DISTANCE,
    "divergence_threshold": BY_DISTANCE,
    "placement_margin": ("placement",),
    "deletion_margin": BY_REMOVAL,
    "removal": BY_REMOVAL,
    "randomised_samples": ("model_randomisation", "label_randomisation"),
    "search_steps": ("counterfactual",),
    "search_sequences": ("counterfactual",),
    "adversary_sequences": ("adversarial",),
    "lda_margin": ("lda_alignment", "lda_digits"),
    "digit_accuracy": ("lda_digits",),
}
OF_TRAINING = (*(field.name for field in fields(Training) if field.name != "threads"), "augment", "folds", "repeats")
OF_FILES = ("frame_step", "black_level", "white_level", "transfer", "pan_photos")


def applied(study: Study, names: Collection[str], criteria: Collection[Criterion], has_digits: bool) -> list[str]:
    """Among the `names`. A criterion of the user's may read any threshold."""
    run, has_own = {spec.name for spec in criteria}, not all(is_suites(spec.test) for spec in criteria)
    idle = {name for name, readers in READERS.items() if not run.intersection(readers) and not has_own}
    idle |= set(OF_TRAINING) if study.all_pretrained else set()
    idle |= set(OF_FILES) if study.data is None else set()
    idle |= {"encoder_weights"} if study.scale != "paper" else set()
    idle |= {"rule"} if study.rule == Study.rule else set()
    idle |= {name for name in names if name.startswith("digits.") and not has_digits}
    return [name for name in names if name not in idle]
