"""A folder with a file for each sample, such as its map or its mask."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from faithfulness_tests.data.folders import files_under, folded
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.problems import BadInput, listing

SUFFIXES = (".npy", ".png", ".tif", ".tiff", ".bmp", ".pgm", ".gif", ".webp", ".jpg", ".jpeg")  # the best first


class SampleFiles:
    """Only images have names of their own. Other samples go by their index."""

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
        stems = map(folded, self._stems(index))
        return next((self.by_stem[stem] for stem in stems if stem in self.by_stem), None)

    def require(self, indices: Iterable[int]) -> None:
        lost = [self._stems(index)[0] for index in indices if not self.of(index)]
        if lost:
            raise BadInput(
                f"{self.folder} has no {self.noun} for {listing(lost, 4)}. Name each like its sample, as {lost[0]}.npy."
            )

    def _stems(self, index: int) -> list[str]:
        """An image in a subfolder may go without that, unless another has the same name."""
        names = self.samples.names
        if not names or self.samples.words(index) is not None:
            return [str(self.samples.row_of(index))]
        path = PurePosixPath(names[index])
        stems = [names[index].removesuffix(path.suffix), names[index]]
        if self._stem_counts[folded(path.stem)] == 1:
            stems.append(path.stem)
        return stems

    @cached_property
    def _stem_counts(self) -> Counter[str]:
        return Counter(folded(PurePosixPath(name).stem) for name in self.samples.names or ())
