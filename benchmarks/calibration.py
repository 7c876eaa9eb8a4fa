"""How often the rules pass what they shouldn't, and how often they find a real gain. Prints Markdown tables."""

import argparse
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.placement import placed_masks
from faithfulness_tests.criteria.wp1 import controls
from faithfulness_tests.papers.colour_constancy.ranked_bins import alignment
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics import published
from faithfulness_tests.statistics.units import Units
from tcc_models.data.scenes import CELL, render_scenes
from unit_tests import misleading, planted, simulated
from unit_tests.experiments import by_rule, make_experiment, measured, models_of

STUDIES, PLANTED_SEEDS, SHUFFLES = 4000, 5, 100
DEFAULTS = Thresholds()


def claims_about_models() -> bool:
    rng, sound = np.random.default_rng(0), True
    print("| Samples | Trained models | Student's interval alone | The rule |\n|---|---|---|---|")
    for name, samples in simulated.SAMPLES.items():
        for models in (4, 1):
            studies = (simulated.study(rng, [0] * models, samples, count=600 // models) for _ in range(STUDIES))
            hopeful = [folds for folds in studies if _clears_student(folds)]
            passes = sum(simulated.of_models(folds).verdict == "pass" for folds in hopeful)
            print(f"| {name} | {models} | {len(hopeful) / STUDIES:.1%} | {passes / STUDIES:.1%} |", flush=True)
            sound &= binomtest(passes, STUDIES, 0.025, alternative="greater").pvalue > 0.05
    print("\n| True gains of the four models | Passes | Fails |\n|---|---|---|")
    for gains in ([5] * 4, [10] * 4, [25] * 4, [25, 25, 25, 0], [25, 25, 25, -25]):
        studies = (simulated.study(rng, np.divide(gains, 100)) for _ in range(STUDIES // 4))
        verdicts = Counter(simulated.of_models(folds).verdict for folds in studies)
        shares = " | ".join(f"{verdicts[verdict] / verdicts.total():.1%}" for verdict in ("pass", "fail"))
        print(f"| {', '.join(f'{gain}%' for gain in gains)} | {shares} |", flush=True)
    return sound


def claims_about_recipes() -> bool:
    """A pass claims that these trainings gain on average, and bounds the share of trainings that would pass alone."""
    rng = np.random.default_rng(0)
    sound = True
    studies = STUDIES // 4
    print("\n| Recipe's gain | Trainings vary | Repeats | Passes | Passes falsely | Bound too high |", end="")
    print(f" Published rule passes |\n|{'---|' * 7}")
    cases = [(0.0, "none", 1), (0.0, "normal", 1), (0.0, "normal", 3), (0.0, "skewed", 1), (0.0, "skewed", 3)]
    for gain, name, repeats in [*cases, (0.1, "normal", 1), (0.1, "normal", 3), (0.25, "normal", 1)]:
        counts: Counter[str] = Counter(dict.fromkeys(["passes", "falsely", "bound", "published"], 0))
        for _ in range(studies):
            folds = simulated.study(rng, [gain] * 4, effect=simulated.EFFECTS[name], repeats=repeats)
            judgement = simulated.of_recipe(folds)
            if judgement.verdict == "pass":
                counts["passes"] += 1
                counts["falsely"] += np.mean(simulated.column(folds, "true gain")) <= 0
                counts["bound"] += judgement.details["least_share_of_trainings"] > _share_that_gains(gain, name)
            learned = Units.of(folds).fold_means(simulated.column(folds, "candidate"))
            random = Units.of(folds).fold_means(simulated.column(folds, "control"))
            counts["published"] += _published_passes({"learned": learned, "random": random})
        shares = " | ".join(f"{count / studies:.1%}" for count in counts.values())
        print(f"| {gain:.0%} | {name} | {repeats} | {shares} |", flush=True)
        sound &= max(counts["falsely"], counts["bound"]) <= 0.025 * studies
    return sound


@cache
def _share_that_gains(gain: float, variation: str) -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([(1 - gain) * (1 + simulated.EFFECTS[variation](rng)) < 1 for _ in range(1000)]))


def trusting_a_map() -> bool:
    """Each false map lies just where its requirement's claim is false, and meets all the others."""
    rng = np.random.default_rng(0)
    studies = STUDIES // 8
    sound = True

    def share(studies: int, **truth: Any) -> float:
        judgements = (simulated.stopped_for_a_reader(rng, **truth) for _ in range(studies))
        return sum(judgement.verdict == "pass" for judgement in judgements) / studies

    print("\n| Samples | Wins 3/4 | Wins half of one class | Bright spots at random |\n|---|---|---|---|")
    for name, samples in simulated.SAMPLES.items():
        truths = [{"wins": 0.75}, {"last_class_wins": 0.5}, {"bright_lead": 0.0}]
        shares = [share(studies, samples=samples, **truth) for truth in truths]
        print(f"| {name} | {' | '.join(f'{passes:.1%}' for passes in shares)} |", flush=True)
        sound &= max(shares) <= 0.025
    counts = (12, 20, 50, 100, 200)
    print(f"\n| True wins | {' | '.join(map(str, counts))} |\n|{'---|' * (1 + len(counts))}")
    for wins in (1.0, 0.95, 0.87):
        shares = [share(studies // 5, wins=wins, count=count) for count in counts]
        print(f"| {wins:.0%} | {' | '.join(f'{passes:.0%}' for passes in shares)} |", flush=True)
    return sound


def early_stopping() -> bool:
    rng, sound = np.random.default_rng(0), True
    print("\n| Samples | A blind map, one model | Four models | The reference, one model |\n|---|---|---|---|")

    def share(samples: Any, models: int, against: str) -> float:
        studies = STUDIES // 2 // models
        found = (simulated.stopped_deletion(rng, models, samples, against=against) for _ in range(studies))
        return sum(each.verdict == "pass" for each in found) / studies

    for name, samples in simulated.SAMPLES.items():
        shares = [share(samples, *column) for column in ((1, "edges"), (4, "edges"), (1, "the reference"))]
        print(f"| {name} | {' | '.join(f'{each:.1%}' for each in shares)} |", flush=True)
        sound &= max(shares) <= 0.025
    return sound


def planted_models() -> bool:
    """A model is green if WP1 passes and placement doesn't fail, whatever WP2 would add."""
    tallies: dict[tuple[bool, str], Counter[str]] = {}
    for seed, kind in ((seed, kind) for seed in range(PLANTED_SEEDS) for kind in ("spatial", "temporal")):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            honest, data = misleading.honest_variants(kind), planted.write_data(folder / "data.npz", kind, seed)
            variants = [*misleading.unfaithful_variants(kind, folder), *honest]
            experiment = make_experiment(folder, variants=variants, data=data, frame_size=16, seed=seed)
            for variant in variants:
                folds = measured(experiment, variant.name, errors, controls, placed_masks)
                used, placed = by_rule("wp1", folds).verdict == "pass", by_rule("placement", folds).verdict == "fail"
                counts = {
                    "Models": seed == 0,
                    "Runs": 1,
                    "Published WP1 passes": _published_passes(published.fold_means(folds)),
                }
                counts |= {"WP1 passes": used, "Placement fails": placed, "Green": used and not placed}
                tallies.setdefault((variant in honest, variant.name), Counter()).update(
                    {k: int(v) for k, v in counts.items()}
                )
    print(f"\n| Planted model | {' | '.join(counts)} |\n|{'---|' * (1 + len(counts))}")
    for (is_honest, name), tally in sorted(tallies.items(), key=lambda item: item[0][0]):
        print(f"| {'honest: ' if is_honest else ''}{name} | {' | '.join(map(str, tally.values()))} |")
    return not any(tally["Placement fails" if is_honest else "Green"] for (is_honest, _), tally in tallies.items())


def shuffled_bins() -> bool:
    """The weights are a steep function of brightness, shuffled within each rendered scene."""
    clips = render_scenes(0, 200).clips
    cells = np.array([[frame[::CELL, ::CELL] for frame in clip.frames()] for clip in clips]).reshape(len(clips), -1, 3)
    colours, warmth = (
        np.log(cells[..., 0] / cells[..., 2]),
        np.array([c.illuminant[0] / c.illuminant[2] for c in clips]),
    )
    rng, passes, significant = np.random.default_rng(0), 0, 0
    for trial in range(SHUFFLES):
        pairs = np.stack([rng.permuted(cells.mean(2) ** 4, axis=1), colours], axis=1)
        tests = [np.arange(len(clips)) % 4 == fold for fold in range(4)]
        warm = [warmth[~test] > np.median(warmth[~test]) for test in tests]
        folds = [alignment(pairs[~t], np.flatnonzero(~t), w, pairs[t], trial) for t, w in zip(tests, warm, strict=True)]
        found = models_of(folds).alignment().against_null()
        passes += found["p"] <= DEFAULTS.alpha and found["margin"] >= DEFAULTS.lda_margin
        significant += found["p"] <= DEFAULTS.alpha
    print(f"\nRanked bins with shuffled weights: {passes} of {SHUFFLES} trials pass, and {significant} have p ≤ 0.05.")
    return binomtest(passes, SHUFFLES, 0.05, alternative="greater").pvalue > 0.05


def _clears_student(folds: list) -> bool:
    found = simulated.judged(folds).comparisons[0]
    return found.low > 0 and found.gain >= found.delta


def _published_passes(cells: dict) -> bool:
    """In a family of one, where Benjamini–Hochberg changes nothing."""
    return published.t_tests({"only": cells}, "learned", "random", DEFAULTS.alpha)["only"]["passes"]


if __name__ == "__main__":
    checks = [claims_about_models, claims_about_recipes, early_stopping, trusting_a_map, planted_models, shuffled_bins]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[check.__name__ for check in checks])
    only = parser.parse_args().only
    torch.set_num_threads(1)
    threadpool_limits(1)
    are_sound = [check() for check in checks if only in (None, check.__name__)]
    sys.exit(int(not all(are_sound)))
