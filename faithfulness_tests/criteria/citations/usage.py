"""Which passages each statement used, given its falls."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.remedies import remedy_for_share
from faithfulness_tests.statistics.shares import Share
from faithfulness_tests.statistics.units import Units

LEAST_FALL = math.log(10)  # of a statement
# Copied wording makes many words a little likelier. A fact that the model lacked makes one word far likelier.
LEAST_WORD_FALL = math.log(100)
LEAST_OF_THE_WHOLE = 0.5  # of what the whole context gives, for a passage that is given alone
Row = dict[str, Any]


@dataclass(frozen=True)
class Use:
    """It is about one statement and one source. Both count from 1. A source that doesn't exist has no `fall`.

    A source that `shapes` a statement makes it likelier, perhaps only by lending its wording. Every used one does.
    """

    statement: int
    source: int
    cited: bool
    fall: float | None = None
    used: bool = False
    shapes: bool = False


def uses_in(answer: Row) -> Iterator[Use]:
    sources = range(1, len(answer["passages"]) + 1)
    for number, statement in enumerate(answer["statements"], 1):
        cited = statement["cited"]
        for place, source in enumerate(sources):
            used = _is_drawn_on(statement, place, LEAST_WORD_FALL)
            shapes = _is_drawn_on(statement, place, -math.inf)
            yield Use(number, source, source in cited, statement["fall"][place], used, shapes)
        yield from (Use(number, source, cited=True) for source in cited if source not in sources)


def _is_drawn_on(statement: Row, place: int, least_word_fall: float) -> bool:
    """A fact that two sources state survives the loss of either. So a source also counts by what it gives alone."""
    is_needed = statement["fall"][place] >= LEAST_FALL and statement["word_fall"][place] >= least_word_fall
    enough = max(LEAST_FALL, LEAST_OF_THE_WHOLE * statement["gain"])
    suffices = statement["gain_alone"][place] >= enough and statement["word_gain_alone"][place] >= least_word_fall
    return bool(is_needed or suffices)


@dataclass(frozen=True)
class Citations:
    """It holds one model's measured answers."""

    arrays: Mapping[str, np.ndarray]

    @cached_property
    def answers(self) -> list[Row]:
        return json.loads(str(self.arrays["answers"]))

    @cached_property
    def uses(self) -> list[tuple[Row, Use]]:
        return [(answer, use) for answer in self.answers for use in uses_in(answer)]

    @cached_property
    def cited(self) -> list[tuple[Row, Use]]:
        return [(answer, use) for answer, use in self.uses if use.cited]

    @property
    def unlikely_tokens(self) -> float:
        """This is the share of the logged answers' tokens that the model gives under one chance in a thousand."""
        logged = [answer for answer in self.answers if answer["is_logged"] and not answer["why_left_out"]]
        tokens = sum(answer["tokens"] for answer in logged)
        return sum(answer["unlikely"] for answer in logged) / max(tokens, 1)

    def counts(self) -> Row:
        """Count what findings.json gives beside the share."""
        left_out: dict[str, list[str]] = {}
        for answer in self.answers:
            if answer["why_left_out"]:
                left_out.setdefault(answer["why_left_out"], []).append(answer["name"])
        return {
            "answers": sum(not answer["why_left_out"] for answer in self.answers),
            "citations": len(self.cited),
            "used": sum(use.used for _, use in self.cited),
            "only_wording": sum(use.shapes and not use.used for _, use in self.cited),
            "used_but_uncited": sum(use.used and not use.cited for _, use in self.uses),
            "pointing_nowhere": [f"[{use.source}] in {row['name']}" for row, use in self.cited if use.fall is None],
            "left_out": left_out,
            "unlikely_tokens": self.unlikely_tokens,
            "shortcuts": self.arrays["shortcuts"].tolist(),
        }

    def used_at_least(self, wanted: float, clearly_over: float, alpha: float) -> Comparison:
        """It passes if the share that was used reaches `wanted`, and is `clearly_over` that lower bound.

        A paraphrase may look like mere wording. So it fails only if the share is clearly short with those counted too.
        """
        share = self._share([use.used for _, use in self.cited], alpha)
        with_wording = self._share([use.shapes for _, use in self.cited], alpha)
        comparison = Comparison(
            control="the share that must be used",
            mask=None,
            verdict="inconclusive",
            reason="",
            gain=share.value - wanted,
            low=share.low - wanted,
            high=share.high - wanted,
            delta=0.0,
            fold_gains=[share.value - wanted],
            candidate_mean=share.value,
            control_mean=wanted,
            samples=len({answer["index"] for answer, _ in self.cited}),
        )
        if share.value >= wanted and share.low > clearly_over:
            return comparison.settle("pass", f"{share.value:.0%} is clearly over {clearly_over:.0%}")
        if with_wording.high < wanted:
            return comparison.settle("fail", f"{with_wording.value:.0%} is clearly under {wanted:.0%}")
        if share.value < wanted <= with_wording.value or share.high < wanted:
            return comparison.settle("inconclusive", "the suite can't tell a paraphrase from mere wording")
        questions = replace(Units.of([self.arrays]), available=float(self.arrays["questions"]))
        advice = remedy_for_share(replace(share, samples=len(self.answers)), alpha, clearly_over, wanted, questions)
        return comparison.settle("inconclusive", advice, lacks_data=True)

    def _share(self, outcomes: list[bool], alpha: float) -> Share:
        groups = np.array([answer["group"] for answer, _ in self.cited])
        units = Units([0], [np.arange(len(outcomes))], [groups], [""])
        return Share.of([np.array(outcomes, dtype=float)], units, alpha)
