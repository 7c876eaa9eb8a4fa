"""The suite's own part of every store key.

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
MEASUREMENTS = {
    "errors": 1,
    "controls": 4,
    "placement": 5,
    "twins": 2,
    "ranked bins": 2,
    "erasure": 2,
    "outputs": 1,
    "saliency": 1,
    "explainer maps": 1,
    "occlusion": 1,
    "deletion scores": 2,
    "looks": 1,
    "deletion": 4,
    "other classes": 1,
    "counterfactual search": 3,
    "adversaries": 1,
    "randomised layers": 5,
    "shuffled labels": 5,
    "LDA": 1,
    "maps": 2,
    "attributions": 1,
    "own measurement": 1,
    "examples": 1,
    "marks": 1,
    "probabilities": 1,  # how a classifier's are told from logits
}
TASKS = {"bare task": 1, "classification": 1}  # how they serve samples, train and score
REVISIONS = NETWORKS | TEXT_NETWORKS | TRAININGS | TASKS | MEASUREMENTS


def revisions(*names: str) -> dict[str, int]:
    return {f"revision {name}": REVISIONS[name] for name in names}
