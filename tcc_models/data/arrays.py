"""These readers take NumPy files: one .npz, or the TCC benchmark as Rizzo et al. preprocess it."""

import errno
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from faithfulness_tests.data.folders import files_in, require_matched
from faithfulness_tests.data.tables import GROUP_COLUMNS, stated_groups
from faithfulness_tests.problems import BadInput, listing
from tcc_models.data.encoding import Encoding, check_size
from tcc_models.data.sequences import Catalogue, Clip

UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)
WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOENT)


def read_npz(path: Path, encoding: Encoding) -> Catalogue:
    try:
        with np.load(path, allow_pickle=False) as archive:
            key = _pixels_key(path, archive.files)
            _check_frames(_header_shape(archive, key), key, f"{path}: `{key}`", encoding)
            arrays = {name: archive[name] for name in ("illuminants", "names", *GROUP_COLUMNS) if name in archive}
            arrays[key] = _unpacked(archive, key, path)
    except BadInput:
        raise
    except UNREADABLE as error:
        raise BadInput(
            f"{path} can't be read: {error}. Save plain arrays with numpy.savez; pickles are never loaded, so save "
            "names with .astype(str)."
        ) from error

    count = len(arrays[key])
    for name in arrays:
        shape = (count, 3) if name == "illuminants" else (count,)
        if name != key and arrays[name].shape != shape:
            raise BadInput(
                f"{path}: `{name}` has shape {arrays[name].shape}, but the {count} sequences in `{key}` need {shape}."
            )
    lights = _numbers(arrays["illuminants"], f"{path}: `illuminants`")
    names = arrays.get("names", np.arange(count)).astype(str).tolist()
    groups = arrays["groups"].astype(str).tolist() if "groups" in arrays else names
    columns = {name: arrays[name].astype(str).tolist() for name in GROUP_COLUMNS if name in arrays}
    photo = key == "images"
    length = 1 if photo else len(encoding.sample(arrays[key].shape[1], str(path)))
    clips = []
    for row, pixels in enumerate(arrays[key]):
        origin = f"{path}, row {row}"
        frames = partial(_frames, pixels[None] if photo else pixels, origin, encoding)
        stated = stated_groups({name: cells[row] for name, cells in columns.items()})
        clips.append(Clip(names[row], lights[row], groups[row], origin, frames, length, (), photo, stated))
    return Catalogue(path.name, clips, [encoding.describe()], [path], encoding=encoding)


def read_preprocessed(sequences: Path, labels: Path, encoding: Encoding) -> Catalogue:
    """`ndata_seq/<name>.npy` holds BGR frames, and `nlabel/<name>.npy` an RGB label."""
    frame_files = {file.stem: file for file in files_in(sequences, {".npy"})}
    label_files = {file.stem: file for file in files_in(labels, {".npy"})}
    require_matched(sequences.parent, label_files, frame_files)
    clips = []
    for name, file in frame_files.items():
        _check_frames((1, *_mapped(file).shape), "frames", str(file), encoding)
        light = _numbers(_mapped(label_files[name]), str(label_files[name])).ravel()
        if light.shape != (3,):
            raise BadInput(f"{label_files[name]} holds {light.size} numbers. A label is r, g and b.")
        length = len(encoding.sample(len(_mapped(file)), str(file)))
        clips.append(Clip(name, light, name, str(label_files[name]), partial(_bgr_frames, file, encoding), length))
    files = [*frame_files.values(), *label_files.values()]
    title = f"{sequences.resolve().parent.name} (preprocessed TCC layout)"
    return Catalogue(title, clips, [encoding.describe()], files, encoding=encoding)


def _unpacked(archive: np.lib.npyio.NpzFile, key: str, path: Path) -> np.ndarray:
    """Unpack an array and map it, so that a large archive takes no more private memory than a small one."""
    assert archive.zip is not None
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return np.load(archive.zip.extract(f"{key}.npy", folder), mmap_mode="r", allow_pickle=False)
    except OSError as error:
        if error.errno not in WRITE_ERRORS:
            raise
        size = archive.zip.getinfo(f"{key}.npy").file_size
        raise BadInput(
            f"The temporary folder {tempfile.gettempdir()} can't be written to: {error.strerror}. {path.name} is "
            f"unpacked there, which takes {size / 1e6:,.1f} MB. Make room, or set TMPDIR."
        ) from error


def _pixels_key(path: Path, keys: list[str]) -> str:
    present = [key for key in ("frames", "images") if key in keys]
    if len(present) != 1 or "illuminants" not in keys:
        raise BadInput(
            f"{path} holds {listing(keys)}. It needs `illuminants` N×3, and either `frames` N×T×H×W×3 or `images` "
            "N×H×W×3."
        )
    return present[0]


def _header_shape(archive: np.lib.npyio.NpzFile, key: str) -> tuple[int, ...]:
    assert archive.zip is not None
    with archive.zip.open(f"{key}.npy") as member:
        first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        return read(member)[0]


def _check_frames(shape: tuple[int, ...], key: str, origin: str, encoding: Encoding) -> None:
    layout = "N×T×H×W×3" if key == "frames" else "N×H×W×3"
    if len(shape) != layout.count("×") + 1 or shape[-1] not in (3, 4) or not shape[0]:
        raise BadInput(f"{origin} has shape {shape}, where {layout} is needed, with the colour channels last.")
    check_size(shape[-3], shape[-2], origin)
    if key == "frames":
        encoding.sample(shape[1], origin)


def _numbers(array: np.ndarray, origin: str) -> np.ndarray:
    if array.dtype.kind not in "uif":
        raise BadInput(f"{origin} holds {array.dtype}, where numbers are needed.")
    return np.array(array, dtype=np.float64)


def _mapped(file: Path) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r", allow_pickle=False)
    except UNREADABLE as error:
        raise BadInput(f"{file} can't be read: {error}. Save it again with numpy.save.") from error


def _bgr_frames(file: Path, encoding: Encoding) -> Iterator[np.ndarray]:
    return _frames(_mapped(file)[..., 2::-1], str(file), encoding)


def _frames(pixels: np.ndarray, origin: str, encoding: Encoding) -> Iterator[np.ndarray]:
    return (encoding.linear(pixels[frame], origin) for frame in encoding.sample(len(pixels), origin))
