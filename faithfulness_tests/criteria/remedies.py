"""For an undecided comparison: the setting, or the amount of data, that would probably decide it."""

import math
from dataclasses import replace

import numpy as np

from faithfulness_tests.statistics.intervals import GROWTHS, Interval, Undecided
from faithfulness_tests.statistics.ratios import Ratio
from faithfulness_tests.statistics.shares import Share
from faithfulness_tests.statistics.units import Units


def remedy(interval: Interval, undecided: Undecided) -> str:
    if not interval.exists:
        fewer = sum(interval.groups) // 2
        setting = f"set `folds={fewer}`, or " if 2 <= fewer < len(interval.groups) else ""
        return f"every fold needs two independent held-out groups; {setting}add data from other groups"
    needed = interval.needed(undecided)
    changes = [f"`repeats={needed.repeats}`"] if needed.repeats else []
    if needed.growth > 1:
        samples = sum(len(stratum.values) for stratum in interval.strata)
        changes.append(_more_data(interval.units, needed.growth, samples, sum(interval.groups)))
    return f"{' with '.join(changes)} would probably decide it"


def remedy_around(interval: Interval, bound: float) -> str:
    """Give the remedy for a rule that asks on which side of `bound` the interval lies."""
    return remedy(interval, lambda half: (bound - half, bound + half))


def remedy_for_share(share: Share, fail_alpha: float, clearly_over: float, reaching: float, units: Units) -> str:
    """Say what would decide a share, if it stayed within a standard error of what it is."""
    standard_error = math.sqrt(share.value * (1 - share.value) / share.groups)

    def decides(growth: float) -> bool:
        next_error = standard_error / math.sqrt(growth)
        groups = growth * share.groups
        lower = replace(share, value=share.value - next_error, groups=groups)
        higher = replace(share, value=share.value + next_error, groups=groups, alpha=fail_alpha)
        return (lower.low > clearly_over and lower.value >= reaching) or higher.high < reaching

    growth = next(filter(decides, GROWTHS), GROWTHS[-1])
    measured = round(share.samples / units.share)
    return f"{_more_data(replace(units, share=1.0), growth, measured, measured)} would probably decide it"


def remedy_for_ratio(ratio: Ratio, bound: float, unseen: float, alpha: float, units: Units) -> str:
    """Say what would decide on which side of the bound a ratio lies, if it stayed near what it is."""

    def decides(growth: float) -> bool:
        grown = ratio.grown(growth)
        error = math.sqrt(grown.variance)
        return grown.high(alpha, unseen) + error < bound or grown.low(alpha) - error > bound

    growth = next(filter(decides, GROWTHS), GROWTHS[-1])
    samples = np.unique(np.concatenate(units.samples))
    groups = np.unique(np.concatenate(units.groups))
    return f"{_more_data(units, growth, len(samples), len(groups))} would probably decide it"


def _more_data(units: Units, growth: float, samples: int, groups: int) -> str:
    """Samples that are there, but weren't measured, come before any new data."""
    if not units.cap:
        noun = "samples" if samples == groups else "groups"
        return f"more data, with about {_round_up(growth * groups):,} held-out {noun}, instead of {groups:,},"
    folds = len(set(units.folds))
    measured = samples / units.share / folds
    wanted = _round_up(growth * measured)
    where = " in each fold" if folds > 1 else ""
    # Samples are drawn from as many groups as they can be, so further ones may bring no further group.
    wanted_groups = _round_up(growth * max(len(np.unique(of_model)) for of_model in units.groups))
    lacks_groups = units.available_groups < min(wanted_groups, units.available)
    if wanted <= units.available and not lacks_groups:
        return f"{_setting(units.cap, wanted)}, with that many held-out samples{where},"
    more = f"more data, with about {wanted:,} held-out samples{where} and not {units.available:,.0f},"
    if lacks_groups:
        more = f"more data, with about {wanted_groups:,} held-out groups{where} and not {units.available_groups:,.0f},"
    if max(map(len, units.samples)) >= units.available:
        return more
    return f"first measure all with {_setting(units.cap, int(units.available))}; if that isn't enough, {more}"


def _setting(name: str, value: int) -> str:
    option = f" (--faithfulness-samples={value})" if name == "samples" else ""
    return f"`{name}={value}`{option}"


def _round_up(count: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step
