"""The looks: how many samples are measured before each chance to stop."""

import numpy as np

LOOKS = (20, 50, 100, 200)  # samples; the last look is at all of them
WORTH_A_LOOK = 1.2  # how many times more samples the next look must have
FEWEST_SAMPLES = 25  # a look needs so many samples, or so many groups
FEWEST_GROUPS = 15


def look_sizes(groups: np.ndarray) -> list[int]:
    """Return each look's size, given the samples' groups in their drawn order. A look parts no run of one group."""
    ends = np.append(np.flatnonzero(np.diff(groups)) + 1, len(groups))
    sizes = [len(groups)]
    for wanted in reversed(LOOKS):
        size = int(ends[np.abs(ends - wanted).argmin()])
        is_enough = len(np.unique(groups[:size])) >= FEWEST_GROUPS or min(size, wanted) >= FEWEST_SAMPLES
        if is_enough and size * WORTH_A_LOOK <= sizes[-1]:
            sizes.append(size)
    return sizes[::-1]
