"""Decoded sequences are served as tensors on the device."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.datasets import Reader, open_dataset
from faithfulness_tests.data.folds import cut_folds
from faithfulness_tests.data.inputs import as_array, describe, resized
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.data.tables import NOT_USED
from faithfulness_tests.papers.colour_constancy import data
from faithfulness_tests.papers.colour_constancy.settings import ColourStudy
from faithfulness_tests.problems import BadInput
from tcc_models.augmentation import augment
from tcc_models.data.groups import linked_groups
from tcc_models.data.scenes import card_in
from tcc_models.data.sequences import WHITE, Sequences

GREY_CARD = "grey card"
PIXELS_PER_BATCH = 2**18  # when measuring: 64 quick sequences, or one at the paper scale


@dataclass(eq=False, kw_only=True)
class SequenceSamples(Samples):
    sequences: Sequences
    augmented: bool

    def load(self, indices: np.ndarray, device: torch.device, training: bool = False) -> tuple[Any, Any]:
        """Return linear RGB [N, T, 3, S, S] in [0, 1], and the illuminants."""
        frames = torch.from_numpy(self.sequences.raw(indices)).to(device).float().div_(WHITE)
        if training and self.augmented:
            frames = augment(frames)
        return frames, self.targets(indices).to(device)

    def targets(self, indices: np.ndarray) -> Any:
        return torch.from_numpy(self.sequences.illuminants[indices])

    def batch_size(self, indices: np.ndarray) -> int:
        longest = int(self.sizes[indices].max())
        frame_pixels = self.sequences.pixels[0, 0].size
        return max(1, PIXELS_PER_BATCH // (longest * frame_pixels))

    def released_cut(self, folds: int, seed: int) -> np.ndarray | None:
        """Cut the folds as the released version did, where only an identical group name or illuminant was a link."""
        labels = [[name] for name in self.sequences.group_names]
        return cut_folds(linked_groups(labels, self.sequences.illuminants), folds, seed)

    def typical_length(self, indices: np.ndarray) -> int:
        return int(np.median(self.sizes[indices]))

    def details(self) -> dict[str, Any]:
        return {"frames": [int(self.sizes.min()), int(self.sizes.max())]}


@dataclass(frozen=True)
class GreyCards:
    """It gives each rendered scene's card, as a mask over its frames."""

    seed: int
    side: int

    def __getitem__(self, index: int) -> Tensor:
        cells = torch.from_numpy(card_in(self.seed, index)).float()
        return resized(cells, (self.side, self.side)) > 0


def open_path(source: Source) -> SequenceSamples:
    study = cast(ColourStudy, source.settings)
    key = data.prepare(study, source.store, source.progress)
    sequences = data.open_sequences(source.store, key)
    shared = ("title", "fingerprint", "groups", "copies", "names", "notes", "simulated")
    return SequenceSamples(
        **{name: getattr(sequences, name) for name in shared},
        sizes=sequences.lengths,
        caveats=dict(note.split(": ", 1) for note in sequences.notes if note.startswith(NOT_USED)),
        marked_columns={GREY_CARD: GreyCards(study.seed, study.frame_size)} if study.data is None else {},
        varies=study.augment,
        sequences=sequences,
        augmented=study.augment,
    )


def open_sequence_dataset(source: Source) -> Samples:
    """Open a user's Dataset, whose frames reach the model as they are."""
    cast(ColourStudy, source.settings).refuse_colour_settings("files", but=("scale", "encoder_weights"))
    samples = open_dataset(Reader(source.data, _checked), None, None, source)
    lights = as_array(samples.targets(np.arange(len(samples.groups))))
    samples.groups = linked_groups([[group] for group in samples.groups.tolist()], lights)
    return samples


def _checked(given: Any, illuminant: Any) -> tuple[Tensor, Tensor]:
    advice = "For another task than colour constancy, name the study's `task`"
    if not isinstance(given, Tensor | np.ndarray) or given.ndim not in (3, 4) or given.shape[-3] != 3:
        raise BadInput(f"its input is {describe(given)}, not frames [T, 3, H, W]. {advice}")
    frames = torch.as_tensor(given).float()
    light = torch.as_tensor(illuminant).float()
    if light.shape != (3,) or light.min() < 0 or not light.any():
        raise BadInput(f"its target is {illuminant!r}, not a light's r, g and b. {advice}")
    if frames.min() < 0 or frames.max() > 1:
        raise BadInput(f"its frames run from {frames.min():g} to {frames.max():g}. Give linear RGB from 0 to 1")
    return frames.reshape(-1, *frames.shape[-3:]), light
