"""One of a study's settings `should_use` and `must_not_use`, as it marks each sample."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.annotations.marking import Marked, are_names, is_one_mask, marked_by
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.data.sample_files import SampleFiles
from faithfulness_tests.features.columns import Columns
from faithfulness_tests.features.features import OVER_A_GRID, Cut
from faithfulness_tests.features.unstated import Unstated
from faithfulness_tests.problems import BadInput, listing, require_known
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.words import SHOULD_USE

MOST_NAMED = 3
KEPT_BYTES = 2**27  # of marks, since moving one through a transform is slow


class Annotation:
    """`source` is what the user gave. None stands for what the data marks by itself, but for the columns `taken`."""

    def __init__(self, setting: str, source: Any, split: Split, taken: Sequence[str] = ()) -> None:
        self.setting = setting
        self.source = source
        self.split = replace(split, device=torch.device("cpu"))
        self.samples = split.samples
        self.own = {name: column for name, column in self.samples.marked_columns.items() if name not in taken}
        self.key = ""  # its digest, once that is known
        self._places: dict[int, list[Tensor]] = {}
        self._kept_bytes = 0

    def marked(self, split: Split, index: int) -> Marked:
        """Load one sample to the device of `split`, and mark it."""
        cut = _cut(split, index)
        if index in self._places:
            return Marked(cut, self._places[index])
        marked = marked_by(cut, self._entry_of(index), f"`{self.setting}` of {split.name_of(index)}")
        self._kept_bytes += sum(places.numel() for places in marked.places)
        if self._kept_bytes <= KEPT_BYTES:
            self._places[index] = marked.places
        return marked

    def digest(self, indices: np.ndarray) -> str:
        """Hash what is marked in these samples. Each is checked, so that no work is done in vain."""
        if self._folder:
            self._folder.require(indices)
        digest = hashlib.sha256()
        marks_any = False
        leaves_any = False
        for index in indices.tolist():
            marked = self.marked(self.split, index)
            marks_any |= not marked.is_empty
            leaves_any |= not marked.is_empty and not marked.is_full
            for places in marked.places:
                digest.update(np.packbits(places.numpy()).tobytes())
        every = f"in any of the {len(indices):,} samples"
        if not marks_any and self.names:
            raise BadInput(
                f"`{self.setting}` names {listing(map(repr, self.names))}, which is no folder, and no column or word "
                f"{every}."
            )
        if not marks_any:
            raise BadInput(f"`{self.setting}`, {self.described}, marks nothing {every}.")
        if not leaves_any:
            raise BadInput(
                f"`{self.setting}`, {self.described}, leaves nothing unmarked in a sample that it marks. A mask must "
                "be 0 or black where nothing is marked."
            )
        return digest.hexdigest()

    @cached_property
    def names(self) -> list[str]:
        """These are the columns or words that it marks in every sample, if it is given by names."""
        if self._column is not None or self._path:
            return []
        listed = self._listed
        is_paths = are_names(listed) and all(Path(name).is_file() for name in listed)
        return sorted(listed) if are_names(listed) and not is_paths else []

    @property
    def in_words(self) -> str:
        """A verdict speaks so of what is marked."""
        if 0 < len(self.names) <= MOST_NAMED:
            *others, last = (f"“{name}”" for name in self.names)
            return f"{', '.join(others)} and {last}" if others else last
        if self.source is None and not self.split.task.holds_to_its_marks:
            return f"the {' and '.join(self.own)}"
        return "the marked evidence" if self.setting == SHOULD_USE else "the forbidden part"

    @property
    def described(self) -> str:
        if self.source is None:
            return f"from the data's {' and '.join(f'`{name}`' for name in self.own)}"
        if self._path:
            return f"from {self._path}"
        return f"from the data's `{self._single}`" if self._column is not None else "as it is given"

    @cached_property
    def _entry_of(self) -> Callable[[int], Any]:
        if self.source is None:
            return self._first_own_entry
        if self._column is not None:
            return self._column.__getitem__
        if self._folder:
            return self._folder.of
        if self.names:
            self._require_known_columns()
            return lambda index: self.names
        given = self._path or self.source
        if self._path and self._path.suffix.lower() == ".npy":
            given = np.load(self._path, mmap_mode="r")
        if isinstance(given, Path | Mapping) or self._is_for_all(given):
            return lambda index: given
        if len(given) != len(self.samples.groups):
            raise BadInput(
                f"`{self.setting}` has {len(given):,} entries, for {len(self.samples.groups):,} samples. Give one for "
                f"each, or one mask for all in the input's shape, {list(self._first.values.shape)}."
            )
        return getattr(given, "iloc", given).__getitem__  # a DataFrame's index is no position

    def _first_own_entry(self, index: int) -> Any:
        entries = (column[index] for column in self.own.values())
        return next((entry for entry in entries if entry is not None), None)

    def _is_for_all(self, given: Any) -> bool:
        if not hasattr(given, "__len__") or not hasattr(given, "__getitem__") or not len(given):
            raise BadInput(f"`{self.setting}` is {describe(given)}. Give a folder of masks, an array, or names.")
        first = getattr(given, "iloc", given)[0]
        is_flat = first is not None and not isinstance(first, str | PathLike | Mapping) and np.ndim(first) == 0
        is_per_sample = len(given) == len(self.samples.groups)
        is_a_grid = hasattr(given, "shape") and np.prod(given.shape) == self._first.count and not is_per_sample
        return is_flat or is_a_grid or is_one_mask(self._first, given)

    def _require_known_columns(self) -> None:
        """A list of words may well hold some that no text has. A column that the table lacks is a mistake."""
        parts = self._first.features.parts_of(self._first)
        tables = [part.features for part in parts if isinstance(part.features, Columns)]
        known = [name for table in tables for name in table.columns_of(self.samples)]
        if tables and not known:
            raise BadInput(f"`{self.setting}` names columns, and these have no names. Write features=Columns(names).")
        for name in self.names if tables else ():
            require_known(f"column in `{self.setting}`,", name, known)

    @cached_property
    def _first(self) -> Cut:
        return _cut(self.split, int(self.split.test[0]))

    @property
    def _listed(self) -> Any:
        is_of_texts = isinstance(self.source, np.ndarray) or type(self.source).__name__ == "Index"  # a frame's columns
        if is_of_texts and self.source.dtype.kind in "UO":
            return self.source.tolist()
        return [self.source] if isinstance(self.source, str) else self.source

    @property
    def _single(self) -> str | None:
        listed = self._listed
        return next(iter(listed)) if are_names(listed) and len(listed) == 1 else None

    @property
    def _column(self) -> Any:
        return self.samples.marked_columns.get(self._single or "")

    @cached_property
    def _path(self) -> Path | None:
        """A text is a path unless it names a column, or can only be a word."""
        if isinstance(self.source, PathLike):
            return self._existing(Path(self.source))
        text = self._single
        if text is None or self._column is not None:
            return None
        parts = self._first.features.parts_of(self._first)
        tables = [part.features for part in parts if isinstance(part.features, Columns)]
        if any(text in table.columns_of(self.samples) for table in tables):
            return None
        has_names = any(part.features.names(part) for part in parts) or self.samples.words(self._first.index)
        return self._existing(Path(text)) if not has_names or Path(text).exists() else None

    def _existing(self, path: Path) -> Path:
        if not path.expanduser().exists():
            raise BadInput(f"`{self.setting}` names {path}, which doesn't exist. Give a folder of masks.")
        return path.expanduser()

    @cached_property
    def _folder(self) -> SampleFiles | None:
        if not self._path or not self._path.is_dir():
            return None
        if any(name.startswith(f"{self._path.resolve().name}/") for name in self.samples.names or ()):
            raise BadInput(f"The masks in {self._path} are among the data's own images. Move them out of its folder.")
        return SampleFiles(self._path, self.samples, "mask")


def _cut(split: Split, index: int) -> Cut:
    """Frames that no features are named for are marked by their pixels."""
    indices = np.array([index])
    inputs, _ = split.load(indices)
    features = split.task.features
    has_frames = isinstance(features, Unstated) and features.values(inputs).ndim == 5
    [cut] = split.cut(indices, inputs, OVER_A_GRID if has_frames else None)
    return cut
