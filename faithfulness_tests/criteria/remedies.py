"""For an undecided comparison: the setting, or the amount of data, that would probably decide it."""

import math

from faithfulness_tests.statistics.intervals import Interval, Undecided


def remedy(interval: Interval, undecided: Undecided) -> str:
    if not interval.exists:
        fewer = sum(interval.groups) // 2
        setting = f"set `folds={fewer}`, or " if 2 <= fewer < len(interval.groups) else ""
        return f"every fold needs two independent held-out groups; {setting}add data from other groups"
    needed = interval.needed(undecided)
    changes = [f"`repeats={needed.repeats}`"] if needed.repeats else []
    if needed.growth > 1:
        changes.append(_more_data(interval, needed.growth))
    return f"{' with '.join(changes)} would probably decide it"


def remedy_around(interval: Interval, bound: float) -> str:
    """Give the remedy for a rule that asks on which side of `bound` the interval lies."""
    return remedy(interval, lambda half: (bound - half, bound + half))


def _more_data(interval: Interval, growth: float) -> str:
    units = interval.units
    samples = sum(len(stratum.values) for stratum in interval.strata)
    if units.cap:
        folds = len(set(units.folds))
        wanted = _round_up(growth * samples / units.share / folds)
        where = " in each fold" if folds > 1 else ""
        if wanted > units.available:
            return f"more data, with about {wanted:,} held-out samples{where} and not {units.available:,.0f},"
        return f"`{units.cap}={wanted}`, with that many held-out samples{where},"
    groups = sum(interval.groups)
    noun = "samples" if samples == groups else "groups"
    return f"more data, with about {_round_up(growth * groups):,} held-out {noun}, instead of {groups:,},"


def _round_up(count: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step
