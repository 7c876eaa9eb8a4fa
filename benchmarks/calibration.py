"""How often the rules pass what they shouldn't, and how often they find a real gain. Prints Markdown tables."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

from faithfulness_tests.criteria import published
from faithfulness_tests.criteria.lda import against_null
from faithfulness_tests.criteria.paired import compare
from faithfulness_tests.criteria.wp1 import wp1
from faithfulness_tests.probes.controls import controls
from faithfulness_tests.probes.errors import errors
from faithfulness_tests.probes.ranked_bins import alignment
from faithfulness_tests.thresholds import Thresholds
from tcc_models.data.scenes import CELL, render_scenes
from unit_tests import planted
from unit_tests.labs import make_lab, measured

STUDIES, SEQUENCES, MEAN_ERROR = 4000, 600, 3.0
PLANTED_SEEDS, SHUFFLES = 13, 100
DEFAULTS = Thresholds()
FoldEffect = Callable[[np.random.Generator, int], np.ndarray]  # on the candidate's error, as a share; mean 0
EFFECTS: dict[str, FoldEffect] = {
    "none": lambda rng, folds: np.zeros(folds),
    "normal": lambda rng, folds: rng.normal(0, 0.1, folds),
    "skewed": lambda rng, folds: 0.8 * ((rng.random(folds) < 0.2) - 0.2),  # one training in five goes badly
}


def pass_counts(effect: FoldEffect, folds: int, gain: float, rng: np.random.Generator) -> tuple[int, int]:
    """By the paired and the published rule. Errors are log-normal, and a hard sequence is hard for both sides."""
    paired = by_paper = 0
    for _ in range(STUDIES):
        difficulty, *noise = (rng.lognormal(-(s**2) / 2, s, (folds, SEQUENCES // folds)) for s in (0.7, 0.4, 0.4))
        control = MEAN_ERROR * difficulty * noise[0]
        candidate = MEAN_ERROR * difficulty * noise[1] * (1 - gain) * (1 + effect(rng, folds))[:, None]
        paired += compare("control", list(candidate), list(control), DEFAULTS).verdict == "pass"
        by_paper += _published_passes({"learned": candidate.mean(1), "random": control.mean(1)})
    return paired, by_paper


def simulations() -> bool:
    rng, sound = np.random.default_rng(0), True
    print("| True gain | Fold effects | Folds | Paired rule passes | Published rule passes |\n|---|---|---|---|---|")
    cases = [(0.0, name, folds) for name in EFFECTS for folds in (4, 10)]
    for gain, name, folds in cases + [(gain, name, 4) for name in ("none", "normal") for gain in (0.05, 0.1, 0.25)]:
        paired, by_paper = pass_counts(EFFECTS[name], folds, gain, rng)
        print(f"| {gain:.0%} | {name} | {folds} | {paired / STUDIES:.1%} | {by_paper / STUDIES:.1%} |", flush=True)
        if not gain and name != "skewed":
            sound &= binomtest(paired, STUDIES, 0.025, alternative="greater").pvalue > 0.05
    return sound


def planted_models() -> bool:
    paired: Counter[str] = Counter()
    by_paper: Counter[str] = Counter()
    for seed in range(PLANTED_SEEDS):
        for kind in ("spatial", "temporal"):
            with tempfile.TemporaryDirectory() as scratch:
                data = planted.write_data(Path(scratch) / "data.npz", kind, seed)
                variants = [planted.variant(name, kind, *recipe) for name, recipe in planted.UNFAITHFUL.items()]
                lab = make_lab(Path(scratch), variants=variants, data=data, frame_size=16, seed=seed)
                for name in planted.UNFAITHFUL:
                    folds = measured(lab, name, errors, controls)
                    paired[name] += wp1(folds, DEFAULTS).verdict == "pass"
                    by_paper[name] += _published_passes(published.fold_means(folds))
    print("\n| Unfaithful mask | Runs | Paired rule passes | Published rule passes |\n|---|---|---|---|")
    for name in planted.UNFAITHFUL:
        print(f"| {name} | {2 * PLANTED_SEEDS} | {paired[name]} | {by_paper[name]} |", flush=True)
    return not paired.total()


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
        judgement = against_null(folds, DEFAULTS)
        passes += judgement.verdict == "pass"
        significant += judgement.details["p"] <= DEFAULTS.alpha
    print(f"\nRanked bins with shuffled weights: {passes} of {SHUFFLES} trials pass, and {significant} have p ≤ 0.05.")
    return binomtest(passes, SHUFFLES, 0.05, alternative="greater").pvalue > 0.05


def _published_passes(cells: dict) -> bool:
    """In a family of one, where Benjamini–Hochberg changes nothing."""
    return published.t_tests({"only": cells}, "learned", "random", DEFAULTS.alpha)["only"]["passes"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    sys.exit(int(not all([simulations(), planted_models(), shuffled_bins()])))
