"""Simulated errors of a model and a control, with a known true gain, for checking the rules' error rates."""

from functools import partial

import numpy as np

from faithfulness_tests import ImageClassification
from faithfulness_tests.criteria.claims import of_these_models
from faithfulness_tests.criteria.deletion.looks import Depths
from faithfulness_tests.criteria.deletion.map_scores import REFERENCE, MapScores
from faithfulness_tests.criteria.judgements import combine
from faithfulness_tests.criteria.paired import compare
from faithfulness_tests.data.folds import in_drawn_order
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.statistics.records import Counted
from faithfulness_tests.statistics.units import Units
from faithfulness_tests.test_deletion import requirements
from faithfulness_tests.words import RANDOM
from unit_tests.experiments import by_rule

MEAN_ERROR = 3.0


def identified(folds, repeats=1, groups=None, checkpoint=""):
    """Each training's arrays, with those that say whose they are. Repeats of a fold come together."""
    result = []
    for training, arrays in enumerate(folds):
        fold, repeat = divmod(training, repeats)
        count = len(next(iter(arrays.values())))
        identity = {"fold": fold, "repeat": repeat, "checkpoint": checkpoint, "losses": [], "tuple_sites": []}
        samples = fold * 10**6 + np.arange(count)
        identity |= {"samples": samples, "groups": samples if groups is None else fold * 10**6 + groups[fold]}
        result.append({name: np.array(value) for name, value in identity.items()} | arrays)
    return result


def column(folds, name):
    return [fold[name] for fold in folds]


def lognormal(rng, spread, size):
    return rng.lognormal(-(spread**2) / 2, spread, size)


def plain(rng, count):
    """A sample's difficulty, the noise on each side, and its group. All factors have mean 1."""
    return lognormal(rng, 0.7, count), lambda: lognormal(rng, 0.4, count), np.arange(count)


def heavy_tailed(rng, count):
    return lognormal(rng, 1.2, count), lambda: (1 + rng.pareto(2.2, count)) * 1.2 / 2.2, np.arange(count)


def lopsided(rng, count):
    """Only the model has a heavy tail, so a sample usually misses its worst errors."""
    noises = iter([np.ones(count), lognormal(rng, 1.0, count)])
    return lognormal(rng, 0.7, count), lambda: next(noises), np.arange(count)


def grouped(rng, count, groups=None):
    """A group is hard as a whole, and favours one side as a whole."""
    groups = np.arange(count) // 15 if groups is None else groups
    return (
        lognormal(rng, 0.7, count)[groups],
        lambda: lognormal(rng, 0.4, count)[groups] * lognormal(rng, 0.1, count),
        groups,
    )


def unevenly_grouped(rng, count):
    return grouped(rng, count, np.sort(rng.choice(count // 10, count, p=rng.dirichlet(np.full(count // 10, 0.5)))))


SAMPLES = {
    "log-normal": plain,
    "heavy-tailed": heavy_tailed,
    "heavy-tailed on one side": lopsided,
    "grouped": grouped,
    "unevenly grouped": unevenly_grouped,
}
# What a training does to the model's error, as a share; mean 0.
EFFECTS = {
    "none": lambda rng: 0.0,
    "normal": lambda rng: rng.normal(0, 0.1),
    "skewed": lambda rng: 0.8 * ((rng.random() < 0.2) - 0.2),  # one training in five goes badly
}


def study(rng, gains, samples=plain, effect=EFFECTS["none"], repeats=1, count=150):
    """`gains` has each fold's true gain, as a share of the control's error."""
    folds, groups = [], []
    for gain in gains:
        difficulty, noise, members = samples(rng, count)
        control, candidate = MEAN_ERROR * difficulty * noise(), MEAN_ERROR * difficulty * noise() * (1 - gain)
        for _ in range(repeats):
            factor = 1 + effect(rng)
            errors = candidate * factor * lognormal(rng, 0.05, count)
            folds.append({"candidate": errors, "control": control, "true gain": np.array(1 - (1 - gain) * factor)})
        groups.append(members)
    return identified(folds, repeats, groups)


def judged(folds, thresholds=Thresholds(), of_recipe=False):  # noqa: B008
    units = Units.of(folds, of_recipe=of_recipe)
    found = compare("control", column(folds, "candidate"), column(folds, "control"), units, thresholds)
    return combine([found], "Better.", "No better.")


def of_models(folds):
    return of_these_models(judged, folds, Thresholds())


def of_recipe(folds):
    return of_these_models(partial(judged, of_recipe=True), folds, Thresholds(), each_must_decide=False)


def scored(own, controls, reference=None, looks=1):
    """One model's arrays, as the criteria of deletion scores read them."""
    arrays = {"deletion/attribution": own, "controls/attribution": list(controls), "looks": looks}
    arrays |= {"control_scores/attribution": np.column_stack(list(controls.values())), "reading": "change"}
    arrays |= {"has_other_class": True} | ({} if reference is None else {"reference/attribution": reference})
    return {name: np.array(values) for name, values in arrays.items()}


def counted(evidence, bright, classes=None):
    """The arrays by which an explainer is judged sample by sample. Every sample counts."""
    count = len(evidence)
    names = [] if classes is None else [f"class {number}" for number in range(classes.max() + 1)]
    return Counted.stored(
        "attribution",
        counts=np.ones(count, bool),
        stake=np.ones(count),
        evidence=evidence,
        bright=bright,
        brightest=bright,
        classes=np.zeros(count) if classes is None else classes,
        class_names=np.array(names, str),
        is_idle=np.array(False),
    )


def as_drawn(samples, rng, count):
    """As `samples` gives them, but in the order in which the suite would measure them."""
    difficulty, noise, members = samples(rng, count)
    order = in_drawn_order(members, seed=0) if len(set(members)) < count else np.arange(count)
    return difficulty[order], lambda: noise()[order], members[order]


def stopped(own, controls, reference, members, models=1, by_sample=None):
    """As `scored`, with each column measured only as far as the looks would go. `by_sample` is for `counted`."""
    task, sizes = ImageClassification(), look_sizes(members)
    strict = Thresholds().with_margins(task.margins).shared_by(len(sizes) * models)
    depths = Depths(list(controls), len(sizes))

    def so_far(name, values):
        return np.where(np.arange(len(own)) < sizes[depths[name] - 1], values, np.nan) if depths[name] else None

    while True:
        columns = {name: so_far(name, values) for name, values in controls.items()}
        arrays = scored(so_far(RANDOM, own), columns, so_far(REFERENCE, reference), len(sizes))
        if by_sample:
            evidence, bright, classes = by_sample
            arrays |= counted(so_far(RANDOM, evidence), so_far(RANDOM, bright), classes)
        scores = MapScores(identified([arrays], groups=[members]), "attribution", strict, task.words)
        has_failed = any(row.verdict == "fail" for row in requirements(scores))
        if has_failed or not depths.deepen(scores, requirements, is_pooled=models > 1):
            return arrays


def stopped_for_a_reader(rng, samples=plain, wins=1.0, last_class_wins=None, bright_lead=1.0, count=200):
    """A map with a good mean score, which wins that share of the samples. A group is won or lost as a whole.

    With `last_class_wins` there are five classes, and the last has that share.
    """
    difficulty, noise, members = as_drawn(samples, rng, count)
    members = np.unique(members, return_inverse=True)[1]
    classes = None
    chances = np.full(members.max() + 1, wins)
    if last_class_wins is not None:
        group_classes = rng.permutation(len(chances)) % 5
        chances[group_classes == 4] = last_class_wins
        classes = group_classes[members]
    evidence = np.where(rng.random(len(chances)) < chances, 1.0, -0.1)[members]
    bright = bright_lead + difficulty * (noise() - noise())
    own = 1 + 0.01 * rng.normal(size=count)
    arrays = stopped(own, {"edges": 0 * own}, own, members, by_sample=(evidence, bright, classes))
    return by_rule("deletion", identified([arrays], groups=[members]), task=ImageClassification(), explainer="map")


def stopped_deletion(rng, models, samples=plain, gain=0.0, count=200, against="edges"):
    """A map that is `gain` better than a blind map and well under the reference, or than 80% of the reference."""
    folds, groups = [], []
    for _ in range(models):
        difficulty, noise, members = as_drawn(samples, rng, count)
        rival, own = 3 - 0.5 * difficulty * noise(), 3 + gain - 0.5 * difficulty * noise()
        blind, reference = (rival, rival + 3) if against == "edges" else (rival / 0.8, rival / 0.8)
        folds.append(stopped(own, {"edges": blind}, reference, members, models))
        groups.append(members)
    return by_rule("deletion", identified(folds, groups=groups), task=ImageClassification(), explainer="map")
