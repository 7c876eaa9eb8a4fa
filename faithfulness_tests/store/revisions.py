"""The suite's own part of every store key.

Raise a number whenever that part's results change: users then redo just what depends on it. Any other edit to the
suite keeps their store. unit_tests/store/test_revisions.py fails when results change and the number doesn't.
"""

NETWORKS = {"quick networks": 1, "paper networks": 1}  # with the digit classifiers and the twins
TRAININGS = {
    "training": 1,  # the loop, its seeds, how samples are served, and augmentation
    "checkpoint": 1,
    # The objectives, by their functions' names.
    "supervised": 1,
    "imposed": 1,
    "imitation": 1,
    "cross_entropy": 1,
}
MEASUREMENTS = {
    "errors": 1,
    "controls": 1,
    "placement": 3,
    "twins": 1,
    "ranked bins": 1,
    "erasure": 1,
    "deletion": 1,
    "counterfactual search": 1,
    "adversaries": 1,
    "randomised layers": 2,
    "shuffled labels": 2,
    "accuracy": 1,
    "LDA": 1,
    "maps": 1,
    "attributions": 1,
}
REVISIONS = NETWORKS | TRAININGS | MEASUREMENTS


def revisions(*names: str) -> dict[str, int]:
    return {f"revision {name}": REVISIONS[name] for name in names}
