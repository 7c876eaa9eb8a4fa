"""A variant's checkpoints, and whether they can be judged on this study's folds."""

from pathlib import Path

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import BadInput


class OtherFolds(BadInput):
    """Checkpoints may have been trained on samples that are now held out."""


def checkpoint_path(variant: Variant, fold: int) -> Path:
    assert variant.weights is not None
    try:
        return Path(variant.weights(fold) if callable(variant.weights) else variant.weights)
    except Exception as error:
        raise BadInput(f"Variant {variant.name!r}: `weights` gives no path for fold {fold}: {error!r}") from error


def require_same_folds(experiment: Experiment, variant: Variant) -> None:
    """A variant that doesn't say which folds it was trained on may have used those that release 0.1 cut."""
    study = experiment.study
    data = experiment.samples
    if variant.trained_on == experiment.folds_id:
        return
    if variant.trained_on is not None:
        why = f"was trained on the folds {variant.trained_on!r}, but the data, `folds` or `seed` now give others"
    elif experiment.assignment is None or is_one_checkpoint(experiment, variant):
        return
    else:
        released = data.released_cut(study.folds, study.seed)
        if released is None:
            why = "has a checkpoint per fold, but doesn't say which folds they were trained on"
        elif (released != experiment.assignment).any():
            why = (
                "has a checkpoint per fold, and the folds are not those that release 0.1 cut: copies "
                f"({data.copies} here) and groups under either column name, or in another case or spacing, now share "
                "a fold"
            )
        else:
            return
    raise OtherFolds(
        f"Variant {variant.name!r} {why}. A checkpoint may be tested on samples that it was trained on. The present "
        "folds' members are in folds.json, in the report folder. Train each checkpoint without its fold's members, and "
        f'then say so with Variant(trained_on="{experiment.folds_id}"). Or leave out `weights`, and the suite '
        "trains them."
    )


def is_one_checkpoint(experiment: Experiment, variant: Variant) -> bool:
    paths = {checkpoint_path(variant, fold) for fold in range(experiment.study.fold_count)}
    if len(paths) == 1:
        return True
    if not all(path.is_file() for path in paths):
        return False
    digests = {experiment.file_digest(path) for path in paths}
    return len(digests) == 1
