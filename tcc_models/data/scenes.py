"""These scenes are rendered so that saliency can matter in them.

Each scene's clutter has a tint, so grey world fails. Some frames show a grey card inside a dark border. Every
frame shows a coloured decoy as bright as the card, so only the border, which is context, tells them apart. A
brighter light of another colour passes over some earlier frames, so the choice of frame matters too.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tcc_models.data.sequences import Catalogue, Clip

SEQUENCES = 600
FRAMES = 4
GRID = 8
CELL = 4
NOISE = 0.05
CARD_CHANCE = 0.6
PASSING_CHANCE = 0.5


def render_scenes(seed: int, count: int = SEQUENCES) -> Catalogue:
    clips = []
    for index in range(count):
        name = f"scene {index}"
        light = _light(np.random.default_rng([seed, index, 0]))
        frames = partial(_frames, [seed, index, 1], light)
        clips.append(Clip(name, light, group=name, origin=name, frames=frames, length=FRAMES))
    note = "The scenes are rendered, and designed so that saliency can matter. They are not the paper's videos."
    return Catalogue("rendered scenes", clips, [note], simulated=True)


def card_in(seed: int, index: int) -> np.ndarray:
    """Mark the cells of one scene's grey card: bool [frames, GRID, GRID]."""
    return np.stack([card for _, card in _scene([seed, index, 1], np.ones(3))])


def _frames(entropy: list[int], light: np.ndarray) -> Iterator[np.ndarray]:
    return (frame for frame, _ in _scene(entropy, light))


def _scene(entropy: list[int], light: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each frame, and the cells of its card."""
    rng = np.random.default_rng(entropy)
    tint = _colour(rng, 0.2)
    passing = rng.random(FRAMES) < PASSING_CHANCE
    passing[-1] = False
    card = rng.random(FRAMES) < CARD_CHANCE
    card[rng.choice(np.flatnonzero(~passing))] = True
    passing_light = 2.2 * light * _colour(rng, 0.45)
    exposure = rng.uniform(0.36, 0.44)
    for frame in range(FRAMES):
        surfaces = rng.uniform(0.15, 0.6, (GRID, GRID, 1)) * tint * _colour(rng, 0.25, (GRID, GRID))
        brightness = rng.uniform(0.7, 0.9)
        card_at, decoy_at = _places(rng)
        is_card = np.zeros((GRID, GRID), dtype=bool)
        if card[frame]:
            is_card[_square(card_at, 2)] = True
            # The border takes the clutter's tint: a neutral black would give the light away.
            surfaces[_square(card_at - 1, 4)] *= 0.1
            surfaces[is_card] = brightness
        surfaces[_square(decoy_at, 2)] = brightness * tint * _colour(rng, 0.15)
        cells = exposure * surfaces * (passing_light if passing[frame] else light)
        pixels = cells.repeat(CELL, axis=0).repeat(CELL, axis=1)
        yield np.clip(pixels * (1 + NOISE * rng.standard_normal(pixels.shape)), 0, 1), is_card


def _light(rng: np.random.Generator) -> np.ndarray:
    """Draw a light between warm and cool, with a little green or magenta."""
    warmth = rng.uniform(-0.36, 0.36)
    green = rng.normal(0, 0.08)
    light = np.exp([warmth, green, -warmth])
    return light / np.linalg.norm(light)


def _colour(rng: np.random.Generator, spread: float, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Draw channel gains that average 1."""
    gains = np.exp(rng.normal(0, spread, (*shape, 3)))
    return gains / gains.mean(axis=-1, keepdims=True)


def _places(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the top-left cells of the card, and of a decoy that is clear of the card's border."""
    while True:
        card, decoy = rng.integers(1, GRID - 2, (2, 2))
        if np.abs(card - decoy).max() >= 3:
            return card, decoy


def _square(corner: np.ndarray, side: int) -> tuple[slice, slice]:
    return slice(corner[0], corner[0] + side), slice(corner[1], corner[1] + side)
