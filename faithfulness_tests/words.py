"""How verdicts and reports speak of a task."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

ATTRIBUTION = "attribution"  # the name of an explainer's one mask
SHOULD_USE = "should_use"
MUST_NOT_USE = "must_not_use"
FORBIDDEN_EXCHANGED = "the forbidden exchanged"  # a comparison of `right_reasons`
CITATIONS = "citations"
OWN_CITATIONS = "the citations"  # as a map
REPLACEMENTS = ("random", "permuted", "constant")
TWINS = {
    "twin_own": "the twin with its own masks",
    "twin_guided": "the twin with the model's masks",
    "twin_swapped": "the twin, given the model's masks only when tested",
}
RANDOM = "a random map"  # which scores 0, whatever removing does to the model
HALF_NOISE = "a map that is noise half of the time"  # which wins three samples in four
NOISE_ON = "noise on "  # before a class's name
WINS = "share of samples won"  # a scale of comparisons
EVIDENCE = "fall in the evidence"  # another, which is in log-odds where the target has them
AT_RANDOM = {"bright": "bright spots at random", "brightest": "brightest spots at random"}
SCRAMBLED = "its map from scrambled weights"
SHUFFLED = "its map from shuffled labels"
OTHER_CLASS = "its map for another class"
ANOTHER_SAMPLE = "another sample's saliency"


@dataclass(frozen=True)
class Words:
    task: str = "a task of the authors' own"
    error: str = "error"
    unit: str = ""
    decimals: int | None = None  # None gives three significant figures
    model: str = "model"
    sample: str = "sample"
    output: str = "output"
    target: str = "the target"
    step: str = "place"  # one element of a sample that is a series
    order: str = "order"
    feature: str = "part"  # of an input, which saliency weighs
    about: str = "Each model turns a sample into an output. The authors' own measure gives its error; lower is better."

    def amount(self, value: float, finer: int = 0) -> str:
        if self.decimals is None:
            return f"{value:.3g}{self.unit}"
        return f"{value:.{self.decimals + finer}f}{self.unit}"

    def margin(self, value: float) -> str:
        return f"{value:.3g}{self.unit}"


CORRELATION = Words(decimals=2)


def condition_in_words(name: str) -> str:
    """Spells out a condition's name in findings.json, such as "twin_own" or "permuted:spatial"."""
    control, _, mask = name.partition(":")
    if mask and control in REPLACEMENTS:
        return f"{control}, only the {mask} mask"
    return TWINS.get(name, name)


def shown(value: Any) -> str:
    """Formats a value for a table, where numbers of any unit stand together."""
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 0.0005 else f"{value:.3f}"
    return "" if value is None else str(value)


def without_secrets(text: str) -> str:
    """Take the login and the query out of a URL, which may stand after an option. Either may hold a password."""
    start, colon, address = text.partition("://")
    if not colon:
        return text.rpartition("@")[2] if re.match(r"[^/=\s]+:\S*@", text) else text
    return start + colon + address.partition("?")[0].rpartition("@")[2]
