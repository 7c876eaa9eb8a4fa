"""WP2: does the saliency carry context?"""

from faithfulness_tests.statistics.guards import if_learned, more_epochs
from faithfulness_tests.statistics.paired import Divergence, compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Judgement, column, combine, mean
from faithfulness_tests.statistics.wp1 import divergence_from, kinds
from faithfulness_tests.thresholds import Thresholds

ROUNDING = 1e-4  # a distance that float32 alone can give, for masks whose floor is 0


@if_learned
def wp2(folds: Folds, thresholds: Thresholds) -> Judgement:
    masks, generic = kinds(folds), bool(folds[0]["generic_twin"])
    guided, units = column(folds, "error/twin_guided"), Units.of(folds, of_recipe=True)
    from_own = _highest([_twin_divergence(kind, folds, thresholds) for kind in masks])
    from_random = _highest([divergence_from("random", kind, folds, thresholds) for kind in masks])
    own = compare("twin_own", guided, column(folds, "error/twin_own"), units, thresholds, divergence=from_own)
    # The suite's twin is another network than the model, so a gap between them may come from size alone.
    random = compare(
        "random", guided, column(folds, "error/random"), units, thresholds, divergence=from_random, decides=not generic
    )
    error, guess, ridge = (mean(folds, name) for name in ("error/twin_guided", "constant-guess", "ridge"))
    context = {kind: (mean(folds, f"context/{kind}"), mean(folds, f"floor/{kind}")) for kind in masks if generic}
    judgement = combine(
        [own, random],
        passed="A twin without context does better with this model's masks than with its own.",
        failed="This model's masks bring no context to a twin that has none.",
        twin="the suite's" if generic else "the model's own",
        ridge_error=ridge,
        context={kind: {"shift": shift, "floor": floor} for kind, (shift, floor) in context.items()},
        published_measures={
            name.removeprefix("published/"): mean(folds, name) for name in folds[0] if name.startswith("published/")
        },
    )
    if error >= guess:
        reason = (
            f"The guided twin ({error:.2f}°) is no better than the constant guess ({guess:.2f}°), so it shows nothing."
        )
        return judgement.overruled(
            "inconclusive", f"{reason} Train longer{more_epochs(folds)}, or name a stronger `twin`."
        )
    if ridge - error < max(own.delta, thresholds.smallest_gain * ridge):
        return judgement.overruled(
            "inconclusive",
            f"The masks leak the answer: a ridge regression from them alone errs by {ridge:.2f}°, and the guided twin "
            f"by {error:.2f}°. Only masks that don't encode the light's colour can be judged.",
        )
    if generic and not any(shift > max(floor, ROUNDING) for shift, floor in context.values()):
        moves = "; ".join(f"{kind} {shift:.4f}, floor {floor:.4f}" for kind, (shift, floor) in context.items())
        reason = f"The masks don't depend on context: with half the input swapped, the rest barely moves ({moves})."
        return judgement.overruled("fail", reason)
    return judgement


def _twin_divergence(kind: str, folds: Folds, thresholds: Thresholds) -> Divergence:
    distance, floor, ceiling = (mean(folds, f"twin_{name}/{kind}") for name in ("distance", "floor", "ceiling"))
    return Divergence.between(distance, floor, ceiling, thresholds)


def _highest(divergences: list[Divergence]) -> Divergence:
    """High if it is high in either mask."""
    return max(divergences, key=lambda divergence: divergence.distance - divergence.threshold)
