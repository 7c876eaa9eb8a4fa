"""Every number that a verdict depends on. None is part of a store key, so changing one retrains nothing."""

from dataclasses import dataclass, fields


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    alpha: float = 0.05  # intervals are two-sided at 1 − alpha, and p-values are compared with it
    smallest_gain: float = 0.05  # δ, as a share of the control's mean error
    learned_margin: float = 0.05  # how far below the constant guess's error a model must be to have learned
    accuracy_margin: float = 0.5  # degrees that saliency may cost
    divergence_minimum: float = 0.15
    divergence_threshold: float | None = None  # replaces max(minimum, (floor + ceiling) / 2)
    lda_margin: float = 0.1
    digit_accuracy: float = 0.9  # below it, a classifier or an LDA is too poor to judge by
    unchanged: float = 0.5  # degrees within which two estimates count as the same
    placement_margin: float = 0.1  # the correlation that a mask needs, and by which a misplaced one must beat it

    def with_alpha(self, alpha: float) -> "Thresholds":
        return Thresholds(**{field.name: getattr(self, field.name) for field in fields(Thresholds)} | {"alpha": alpha})
