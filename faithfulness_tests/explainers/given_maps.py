"""Maps that were made elsewhere."""

import hashlib
import pickle
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.frames import is_frame
from faithfulness_tests.data.inputs import as_array, as_one_batch, each_tensor
from faithfulness_tests.data.sample_files import SampleFiles
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.explainers.methods import Runner, Traits
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.laying import Laid, laid_over
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.tasks.splits import Split

FROM_THE_FILE = "Its maps lie over the images' files, so each went through its image's own resize and crop."
IN_COLOUR = "it is in colour, and the suite can't tell which colour is high. Save it in grey."


class GivenMaps:
    """`source` is a folder of files that are named like the samples, a map for each in the data's order, or a
    function of the inputs alone."""

    traits = Traits("given maps", 1, reads="inputs", takes_a_class=False, asks_the_model=False)

    def __init__(self, source: Any) -> None:
        if not (isinstance(source, str | PathLike) or callable(source) or hasattr(source, "__len__")):
            raise BadInput(f"GivenMaps({source!r}) needs a folder, an array, or a function of the inputs.")
        if is_frame(source):
            source = source.to_numpy(float)
        self.source: Any = Path(source).absolute() if isinstance(source, str | PathLike) else source

    def __call__(self, engine: Runner, cuts: list[Cut], classes: Tensor) -> Any:
        if callable(self.source):
            return self._of_function(cuts[0].samples, as_one_batch([cut.inputs for cut in cuts]))
        if any(cut.index is None for cut in cuts):
            raise BadInput("Given maps are those of the data's samples, so there is none for another input.")
        return torch.stack([self._laid(engine.split, cut).weights for cut in cuts])

    def remark_on(self, split: Split, cut: Cut) -> str:
        return FROM_THE_FILE if not callable(self.source) and self._laid(split, cut).was_over_the_file else ""

    def digest(self, split: Split) -> str | None:
        """Hash the held-out samples' maps. Each is checked, so that no work is done in vain."""
        if callable(self.source):
            return self._digest_of_function(split)
        if isinstance(self.source, Path):
            _files(self.source, split.samples).require(split.test)
        elif len(self.source) not in (len(split.samples.groups), _row_count(split.samples)):
            raise BadInput(f"There are {len(self.source):,} given maps, for {_row_count(split.samples):,} samples.")
        digest = hashlib.sha256()
        for index in split.test[:, None]:
            [cut] = split.cut(index, split.load(index)[0])
            digest.update(self._laid(split, cut).weights.numpy().tobytes())
        return digest.hexdigest()

    def _of_function(self, samples: Samples, inputs: Any) -> Any:
        maps = self.source(samples.as_given(each_tensor(Tensor.clone, inputs)))
        return maps.to_numpy(float) if is_frame(maps) else maps

    def _digest_of_function(self, split: Split) -> str | None:
        """Return None if it fails on the data as it is. It may need the model's answer, or be at fault."""
        digest = hashlib.sha256()
        try:
            for indices in split.batches(split.test):
                with same_draws(split.draw_seed, split.device):
                    maps = self._of_function(split.samples, split.load(indices)[0])
                digest.update(pickle.dumps(each_tensor(as_array, maps)))
        except (Exception, SystemExit):
            return None
        return digest.hexdigest()

    def _position(self, samples: Samples, index: int) -> int:
        """A question's one map serves each of its statements."""
        return index if len(self.source) == len(samples.groups) else samples.row_of(index)

    def _laid(self, split: Split, cut: Cut) -> Laid:
        file = _files(self.source, split.samples).of(cut.index) if isinstance(self.source, Path) else None
        name = split.name_of(cut.index)
        try:
            given = _read(file) if file else self.source[self._position(split.samples, int(cut.index))]
            _require_grey(given)
            weights = given if isinstance(given, Tensor) else torch.from_numpy(np.array(given, float))
            weights = weights.detach()
        except (OSError, ValueError, TypeError, EOFError) as error:
            raise BadInput(f"The given map of {name} can't be read: {error}") from error
        return laid_over(cut, weights.cpu().double(), f"The given map of {name}")


def _row_count(samples: Samples) -> int:
    return samples.row_of(len(samples.groups) - 1) + 1


@lru_cache(maxsize=8)
def _files(folder: Path, samples: Samples) -> SampleFiles:
    return SampleFiles(folder, samples, "map")


def _read(file: Path) -> np.ndarray:
    if file.suffix.lower() == ".npy":
        return np.load(file)
    from PIL import Image, ImageOps

    with Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    pixels = np.array(image.convert("RGB") if image.mode[0] not in "IF" else image)
    _require_grey(pixels)
    return pixels.mean(2) if pixels.ndim == 3 else pixels


def _require_grey(given: Any) -> None:
    """A picture of a heat map has its channels last, in eight bits. Their sum is no measure of its heat."""
    is_a_picture = isinstance(given, np.ndarray) and given.dtype == np.uint8 and given.shape[2:] in ((3,), (4,))
    if is_a_picture and np.ptp(given[..., :3], axis=2).max() > 2:
        raise ValueError(IN_COLOUR)
