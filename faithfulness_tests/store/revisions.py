"""The suite's own part of a training's key. Each measurement and explainer has its number beside its code.

Raise a number whenever that part's results change: users then redo just what depends on it. Any other edit to the
suite keeps their store. unit_tests/store/test_revisions.py fails when results change and the number doesn't.
"""

NETWORKS = {"quick networks": 1, "paper networks": 2}  # all built-in ones, with their twins
TEXT_NETWORKS = {"text networks": 1}
TRAININGS = {
    "training": 1,  # the loop, its seeds, how samples are served, and augmentation
    "one-cycle RMSprop": 2,
    "checkpoint": 1,
    "own loop": 1,  # its seeds and its samples
    # The objectives, by their functions' names.
    "supervised": 1,
    "imposed": 1,
    "imitation": 1,
    "cross_entropy": 1,
}
TASKS = {"bare task": 1, "classification": 1, "question answering": 3}  # how they serve samples, train and score
REVISIONS = NETWORKS | TEXT_NETWORKS | TRAININGS | TASKS


def revisions(*names: str) -> dict[str, int]:
    """Returns the entries of a recipe that stand for these parts of the suite."""
    return {f"revision {name}": REVISIONS[name] for name in names}
