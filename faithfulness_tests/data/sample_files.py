"""A folder with a file for each sample, such as its map or its mask."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path, PurePosixPath

from faithfulness_tests.data.folders import files_under, folded
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.problems import BadInput, listing

SUFFIXES = (".npy", ".png", ".tif", ".tiff", ".bmp", ".pgm", ".gif", ".webp", ".jpg", ".jpeg")  # the best first


class SampleFiles:
    def __init__(self, folder: Path, samples: Samples, noun: str) -> None:
        if not folder.is_dir():
            raise BadInput(f"The folder of {noun}s {folder} doesn't exist.")
        self.folder = folder
        self.samples = samples
        self.noun = noun
        files = [file for file in files_under(folder) if file.suffix.lower() in SUFFIXES]
        files.sort(key=lambda file: SUFFIXES.index(file.suffix.lower()), reverse=True)
        self.by_stem = {folded(file.relative_to(folder).with_suffix("").as_posix()): file for file in files}

    def of(self, index: int) -> Path | None:
        stems = map(folded, _stems(self.samples, index))
        return next((self.by_stem[stem] for stem in stems if stem in self.by_stem), None)

    def require(self, indices: Iterable[int]) -> None:
        lost = [_stems(self.samples, index)[0] for index in indices if not self.of(index)]
        if lost:
            raise BadInput(
                f"{self.folder} has no {self.noun} for {listing(lost, 4)}. Name each like its sample, as {lost[0]}.npy."
            )


def stem_to_write(samples: Samples, index: int) -> str:
    """Choose a name that is read as this sample's alone, and that stays inside the folder."""
    for stem in _stems(samples, index):
        path = PurePosixPath(stem)
        if not path.is_absolute() and ".." not in path.parts and _counts(samples)[folded(stem)] == 1:
            return stem
    raise BadInput(f"No file inside a folder can be named like {_stems(samples, index)[0]} alone. Rename it.")


def _stems(samples: Samples, index: int) -> list[str]:
    """An image in a subfolder may go without that, unless another has the same name."""
    stems = _possible_stems(samples, index)
    return stems[:2] + [stem for stem in stems[2:] if _counts(samples)[folded(stem)] == 1]


def _possible_stems(samples: Samples, index: int) -> list[str]:
    """Only images have names of their own. Other samples go by their place in the data."""
    names = samples.names
    if not names or samples.words(index) is not None:
        row = samples.row_of(index)
        part = samples.part_of_row(index)
        return [f"{row}-{part}", str(row)] if part else [str(row)]
    path = PurePosixPath(names[index])
    return [names[index].removesuffix(path.suffix), names[index], path.stem]


@lru_cache(maxsize=8)
def _counts(samples: Samples) -> Counter[str]:
    """Count the samples that each name could stand for."""
    counts: Counter[str] = Counter()
    for index in range(len(samples.groups)):
        counts.update(set(map(folded, _possible_stems(samples, index))))
    return counts
