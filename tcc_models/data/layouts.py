"""This chooses the reader for a path. The content decides, not the name."""

import zipfile
from pathlib import Path

from faithfulness_tests.data.folders import child, entries
from faithfulness_tests.problems import BadInput, NotATable, listing
from tcc_models.data.arrays import read_npz, read_preprocessed
from tcc_models.data.encoding import Encoding
from tcc_models.data.sequences import Catalogue

LAYOUTS = (
    "The layouts that are read: an .npz of arrays; a CSV with path,r,g,b; a TCC folder ({train,test}/<n>/01.png "
    "and groundtruth.txt); a preprocessed TCC folder (ndata_seq and nlabel); a SimpleCube++ folder "
    "({train,test}/PNG and gt.csv)."
)


def read(path: Path, encoding: Encoding) -> Catalogue:
    if not path.exists():
        raise BadInput(f"The data path {path} does not exist. {LAYOUTS}")
    try:
        catalogue = _read_folder(path, encoding) if path.is_dir() else _read_file(path, encoding)
    except OSError as error:
        raise BadInput(f"The data at {path} can't be read: {error}") from error
    if not catalogue.clips:
        raise BadInput(f"{path} holds no sequences. {LAYOUTS}")
    return catalogue


def is_archive(path: Path) -> bool:
    return path.is_file() and (zipfile.is_zipfile(path) or path.suffix.lower() == ".npz")


def _read_file(path: Path, encoding: Encoding) -> Catalogue:
    if not path.stat().st_size:
        raise BadInput(f"{path} is an empty file. {LAYOUTS}")
    if is_archive(path):
        return read_npz(path, encoding)
    from tcc_models.data.listed import read_listed  # the codecs are slow to import

    try:
        return read_listed(path, encoding)
    except NotATable as error:
        raise BadInput(f"{error} {LAYOUTS}") from error


def _read_folder(path: Path, encoding: Encoding) -> Catalogue:
    sequences = child(path, "ndata_seq")
    labels = child(path, "nlabel")
    if sequences and labels:
        return read_preprocessed(sequences, labels, encoding)
    from tcc_models.data.benchmarks import is_tcc_split, read_simple_cube, read_tcc

    parts = [child(path, "train"), child(path, "test")]
    splits = [part for part in parts if part and part.is_dir()] or [path]
    if any(child(split, "gt.csv") or child(split, "PNG") for split in splits):
        return read_simple_cube(path, splits, encoding)
    if any(is_tcc_split(split) for split in splits):
        return read_tcc(path, splits, encoding)
    raise BadInput(f"{path} holds {listing(entry.name for entry in entries(path))}, in no known layout. {LAYOUTS}")
