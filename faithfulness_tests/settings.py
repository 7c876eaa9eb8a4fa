"""The groups of settings that every task shares. `Study` takes all of them as keywords."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from faithfulness_tests.problems import BadInput, require_known

MARGIN_SHARE = 0.2  # of the best deletion score, which δ doesn't exceed
ROUNDING_SHARE = 2e-4  # of a margin: a difference that float32 alone can make


class DefaultCount(int):
    """Marks a count that the user didn't set."""


class Settings:
    """A dataclass with this base answers a misspelt setting with the nearest valid names."""

    def __new__(cls, *_: Any, **settings: Any) -> Self:
        for name in settings:
            valid = [field.name for field in fields(cls)]  # type: ignore[arg-type]
            require_known(f"{cls.__name__} setting", name, valid)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        """Each group checks its own, and calls on the next."""

    def group(self, kind: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(kind)}

    def is_set(self, name: str) -> bool:
        """Tells whether the user set this setting, even if only to its default."""
        return not isinstance(getattr(self, name), TasksOwn | DefaultCount)

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if not isinstance(getattr(self, name), TasksOwn | None)]

    def _require_whole(self, bound: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < bound:
                raise BadInput(f"The setting `{name}` is {value!r}. It must be a whole number, at least {bound}.")

    def _require_between(self, low: float, high: float, *names: str, closed: bool = True) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) < high or (value == low and not closed):
                bracket = "[" if closed else "("
                interval = f"{bracket}{low:g}, {high:g})"
                raise BadInput(f"The setting `{name}` is {value!r}. It must be a number in {interval}.")


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    epochs: int = 12
    batch_size: int = 16
    learning_rate: float = 0.02
    optimizer: str = "adam"
    schedule: str = "one-cycle"
    precision: str = "float32"  # "auto" times both, and takes bfloat16 if that is faster
    threads: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_whole(0, "epochs")
        self._require_whole(1, "batch_size", "threads")
        self._require_between(0, math.inf, "learning_rate", closed=False)
        require_known("optimizer", self.optimizer, ("adam", "rmsprop"))
        require_known("schedule", self.schedule, ("one-cycle", "constant"))
        require_known("precision", self.precision, ("float32", "bfloat16", "auto"))


@dataclass(frozen=True, kw_only=True)
class Effort(Settings):
    """These settings say how the dear measurements work in each fold. A count of None takes all samples."""

    _keyed_if_set: ClassVar[tuple[str, ...]] = ("longest_answer",)

    samples: int | None = None  # held out, for every measurement; but a pretrained model then gets 200
    removal: str | None = None  # what takes the place of a deleted feature; None is the task's first way
    longest_answer: int | None = None  # that a language model may write, in tokens; None is 256
    search_steps: int = 60
    search_sequences: int | None = 64  # held out
    adversary_sequences: int | None = 320  # of the training set
    randomised_samples: int | None = DefaultCount(20)  # held out, for ranks; if set, also for scores

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_whole(1, "search_steps", *self._given("longest_answer"))
        self._require_whole(2, *self._given("samples", "search_sequences", "adversary_sequences", "randomised_samples"))


class TasksOwn(float):
    """Marks a margin that the user didn't set. It stays the task's, even if `dataclasses.replace` changes the task."""


@dataclass(frozen=True)
class Margins:
    """The margins say what is small for a task, in its own unit. One is NaN where nothing tells."""

    accuracy_margin: float
    unchanged: float
    deletion_margin: float

    def filled(self, trivial_error: float, spread: float) -> "Margins":
        """An unknown margin becomes 5% of the trivial guess's error, or of the outputs' spread if that is measured."""

        def known_or_share(margin: float, scale: float) -> float:
            return 0.05 * scale if math.isnan(margin) else margin

        error_scale = abs(trivial_error)
        deletion_scale = error_scale if math.isnan(spread) else spread
        return Margins(
            accuracy_margin=known_or_share(self.accuracy_margin, error_scale),
            unchanged=known_or_share(self.unchanged, spread),
            deletion_margin=known_or_share(self.deletion_margin, deletion_scale),
        )

    @property
    def rounding(self) -> float:
        """An output can change by this much through float32 alone."""
        return ROUNDING_SHARE * self.unchanged


@dataclass(frozen=True, kw_only=True)
class Thresholds(Settings):
    """Holds every number that a verdict depends on. None is in a store key, so changing one retrains nothing."""

    _keyed_if_set: ClassVar[tuple[str, ...]] = ("allowed_share",)

    alpha: float = 0.05  # intervals are two-sided at 1 − alpha, and p-values are compared with it
    smallest_gain: float = 0.05  # δ, as a share of the control's mean error
    learned_margin: float = 0.05  # how far below the trivial guess's error a model must be to have learned
    accuracy_margin: float = TasksOwn("nan")  # the error that saliency may cost
    unchanged: float = TasksOwn("nan")  # the distance within which two outputs count as the same
    deletion_margin: float = TasksOwn("nan")  # deletion's δ
    divergence_minimum: float = 0.15
    divergence_threshold: float | None = None  # replaces max(minimum, (floor + ceiling) / 2)
    placement_margin: float = 0.1  # the correlation that a mask needs, and by which a misplaced one must beat it
    allowed_share: float | None = None  # of `right_reasons`; None is 0.1 beyond the evidence, and 0.02 if forbidden
    lda_margin: float = 0.1
    digit_accuracy: float = 0.9  # below it, a classifier or an LDA is too poor for `lda_digits`

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_between(0, 1, "alpha", *self._given("allowed_share"), closed=False)
        self._require_between(0, 1, "smallest_gain", "learned_margin", "divergence_minimum", "digit_accuracy")
        self._require_between(0, 1, "placement_margin")
        self._require_between(0, math.inf, "lda_margin", *self._given("accuracy_margin", "divergence_threshold"))
        self._require_between(0, math.inf, *self._given("unchanged", "deletion_margin"), closed=False)

    def unset(self, margins: Margins) -> dict[str, Any]:
        """Returns those of the task's margins that the user has not set."""
        return {name: TasksOwn(value) for name, value in vars(margins).items() if not self._given(name)}

    def with_margins(self, margins: Margins) -> "Thresholds":
        return Thresholds(**self.group(Thresholds) | self.unset(margins))

    def shared_by(self, count: float) -> "Thresholds":
        """Returns the thresholds for one of so many looks or models, with Bonferroni's share of α."""
        return replace(self, alpha=self.alpha / count)
