"""How measurements hang together: which share a trained model, held-out samples, or a group."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Folds = Sequence[Mapping[str, np.ndarray]]  # each training's measurements, by name; `repeats` gives a fold several
Values = Sequence[np.ndarray]  # for each training, one number per sample; a masked one is left out
IDENTIFYING = (
    "fold",
    "repeat",
    "checkpoint",
    "samples",
    "groups",
    "limit",
    "left_out",
    "available",
    "available_groups",
)


@dataclass(frozen=True)
class Stratum:
    """A stratum is the held-out samples that one model, or one fold's repeats, were measured on. Each counts once."""

    values: np.ndarray
    groups: np.ndarray

    @cached_property
    def members(self) -> np.ndarray:
        """It gives each sample's group, with the groups numbered from 0."""
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.members)

    @cached_property
    def pulls(self) -> np.ndarray:
        """A group's pull is how far it draws the mean to its side."""
        return np.bincount(self.members, self.values - self.values.mean()) / len(self.values)

    @property
    def variance(self) -> float:
        """This is the mean's variance, cluster-robust as in statsmodels. Without groups it is the ordinary one."""
        return float(len(self.sizes) / (len(self.sizes) - 1) * np.square(self.pulls).sum())

    @property
    def jackknife_variance(self) -> float:
        """It equals `variance` for groups of one size, but no large group can hide its pull by moving the mean."""
        shifts = self.pulls / (1 - self.sizes / len(self.values))
        return float((len(self.sizes) - 1) / len(self.sizes) * np.square(shifts).sum())

    @property
    def effective_groups(self) -> float:
        """This is Kish's count, in which a few large groups outweigh many small ones."""
        return float(self.sizes.sum() ** 2 / np.square(self.sizes).sum())


@dataclass(frozen=True)
class Units:
    """Each sequence has one entry per training."""

    folds: Sequence[int]
    samples: Sequence[np.ndarray]
    groups: Sequence[np.ndarray]
    checkpoints: Sequence[str]  # empty for a model that the suite trained
    of_recipe: bool = False  # two recipes are compared, so the trainings are the units
    cap: str = ""  # the setting that limits how many samples are measured
    share: float = 1.0  # of those, that the target applies to
    left_out: Sequence[np.ndarray] = ()  # the samples on which it has no value
    available: float = math.inf  # held-out samples in a fold, if no setting limited them
    available_groups: float = math.inf  # that those form

    @classmethod
    def of(cls, folds: Folds, *, of_recipe: bool = False) -> Units:
        """A measurement that took only some samples lists them in `measured`, and names its setting in `limit`."""
        groups = [_groups_of(fold, fold["measured"]) if "measured" in fold else fold["groups"] for fold in folds]
        numbers = [int(fold["fold"]) for fold in folds]
        checkpoints = [str(fold["checkpoint"]) for fold in folds]
        samples = [fold.get("measured", fold["samples"]) for fold in folds]
        cap = str(folds[0].get("limit", ""))
        share = sum(float(fold.get("share", 1.0)) for fold in folds) / len(folds)
        left_out = [fold["left_out"] for fold in folds if "left_out" in fold]
        available = max(float(fold.get("available", math.inf)) for fold in folds)
        available_groups = max(float(fold.get("available_groups", math.inf)) for fold in folds)
        return cls(numbers, samples, groups, checkpoints, of_recipe, cap, share, left_out, available, available_groups)

    def strata(self, values: Values) -> list[Stratum]:
        """A checkpoint's folds are joined, unless the claim is about the recipe. Repeats are averaged per sample."""
        members: dict[Hashable, list[int]] = {}
        for training, (fold, checkpoint) in enumerate(zip(self.folds, self.checkpoints, strict=True)):
            key = checkpoint if checkpoint and not self.of_recipe else fold
            members.setdefault(key, []).append(training)
        return [self.stratum(values, trainings) for trainings in members.values()]

    def stratum(self, values: Values, trainings: Sequence[int]) -> Stratum:
        values = self._known(values)
        if len(trainings) == 1:
            only = trainings[0]
            if self._distinct[only] and not np.ma.is_masked(values[only]):
                return Stratum(np.asarray(values[only], dtype=float), self.groups[only])
        kept = ~np.concatenate([np.ma.getmaskarray(values[training]) for training in trainings])

        def gathered(column: Values) -> np.ndarray:
            return np.concatenate([np.ma.getdata(column[training]) for training in trainings])[kept]

        numbers = gathered(values)
        samples = gathered(self.samples)
        groups = gathered(self.groups)
        _, first, sample = np.unique(samples, return_index=True, return_inverse=True)
        return Stratum(np.bincount(sample, numbers) / np.bincount(sample), groups[first])

    def _known(self, values: Values) -> Values:
        if not self.left_out:
            return values
        rows = zip(values, self.samples, self.left_out, strict=True)
        return [np.ma.masked_where(np.isin(samples, left_out), numbers) for numbers, samples, left_out in rows]

    @cached_property
    def _distinct(self) -> list[bool]:
        return [len(set(samples.tolist())) == len(samples) for samples in self.samples]

    def mean(self, values: Values) -> float:
        return float(np.mean([stratum.values.mean() for stratum in self.strata(values)]))

    def fold_means(self, values: Values) -> list[float]:
        means = np.array([fold.mean() for fold in self._known(values)], dtype=float)
        return [float(means[np.equal(self.folds, fold)].mean()) for fold in dict.fromkeys(self.folds)]


def mean(folds: Folds, name: str) -> float:
    """Return the mean of the trainings' means."""
    return float(np.mean([fold[name].mean() for fold in folds]))


def by_model(folds: Folds) -> dict[str, Folds]:
    """Put each trained model's measurements under a name such as "fold 2". One checkpoint is one model."""
    members: dict[Hashable, list[Mapping[str, np.ndarray]]] = {}
    for training, fold in enumerate(folds):
        members.setdefault(str(fold["checkpoint"]) or training, []).append(fold)
    repeated = any(fold["repeat"] and not str(fold["checkpoint"]) for fold in folds)
    models: dict[str, Folds] = {}
    for model_folds in members.values():
        name = " and ".join(dict.fromkeys(f"fold {fold['fold']}" for fold in model_folds))
        if repeated:
            name += f" repeat {model_folds[0]['repeat']}"
        models[name] = model_folds
    return models


def under_prefix(folds: Folds, prefix: str) -> Folds:
    """Return the trainings that have arrays whose names begin so, with only those and what `Units` reads."""
    selected = []
    for fold in folds:
        arrays = {name.removeprefix(prefix): values for name, values in fold.items() if name.startswith(prefix)}
        if arrays:
            selected.append({name: fold[name] for name in IDENTIFYING if name in fold} | arrays)
    return selected


def _groups_of(fold: Mapping[str, np.ndarray], samples: np.ndarray) -> np.ndarray:
    order = np.argsort(fold["samples"])
    return fold["groups"][order[np.searchsorted(fold["samples"], samples, sorter=order)]]


def share_under(delta: float, scores: Sequence[np.ndarray], units: Units) -> float:
    return units.mean([(model_scores < delta).astype(float) for model_scores in scores])


def known(scores: Sequence[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.ma.masked_invalid, scores))
