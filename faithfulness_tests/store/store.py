"""Files addressed by what they were made from: streamed, written atomically, and checked on every read."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from faithfulness_tests.store.locks import Locks

FORMAT = 2
CHECKSUM = 32  # bytes
LENGTH = 4  # bytes, which hold the length of an entry's record
Arrays = Mapping[str, np.ndarray]
Record = Mapping[str, Any]  # what an entry is, as JSON


class Store:
    """An entry is a SHA-256 of its name and the rest; its record's length; the record; and then the content.

    A damaged entry reads as absent. A file's modification time is its last use. Write an entry only while holding
    its key's lock.
    """

    def __init__(self, folder: Path, run: str = "", say: Callable[[str], None] = lambda line: None) -> None:
        self.folder = folder
        self.root = folder / f"v{FORMAT}"
        self.locks = Locks(self.root / "locks", run, say)

    def create(self) -> None:
        with _naming_the_folder(self.root):
            self.locks.folder.mkdir(parents=True, exist_ok=True)
            if not (self.root / ".gitignore").exists():
                (self.root / ".gitignore").write_text("*\n")

    def path(self, kind: str, key: str) -> Path:
        return self.root / f"{key}.{kind}"

    def holds(self, kind: str, key: str) -> bool:
        with self.reading(kind, key) as file:
            return file is not None

    @contextmanager
    def reading(self, kind: str, key: str) -> Iterator[BufferedReader | None]:
        """Gives the entry's file, at the start of its content. It gives None if the entry is absent or damaged."""
        path = self.path(kind, key)
        try:
            file = path.open("rb")
        except FileNotFoundError:
            yield None
            return
        with file:
            if not is_whole(file, path.name):
                yield None
                return
            file.seek(CHECKSUM)
            record_length = int.from_bytes(file.read(LENGTH))
            file.seek(record_length, os.SEEK_CUR)
            mark_used(path)
            yield file

    @contextmanager
    def writing(self, kind: str, key: str, record: Record) -> Iterator["Sink"]:
        path = self.path(kind, key)
        described = json.dumps(record).encode()
        with self.replacing(path) as sink:
            sink.write(bytes(CHECKSUM))
            sink.digest = hashlib.sha256(path.name.encode())
            sink.write(len(described).to_bytes(LENGTH) + described)
            yield sink
            with _naming_the_folder(self.root):
                sink.file.seek(0)
                sink.file.write(sink.digest.digest())

    @contextmanager
    def replacing(self, path: Path) -> Iterator["Sink"]:
        """Gives a file that replaces `path` only once it is whole. The next writer reuses what a killed one left."""
        partial = path.with_name(path.name + ".partial")
        with _naming_the_folder(self.root):
            file = partial.open("wb")
        sink = Sink(file, self.root)
        try:
            yield sink
            with _naming_the_folder(self.root):
                file.close()
                os.replace(partial, path)
        except RuntimeError as error:  # torch.save reports any failed write as an "unexpected pos"
            raise sink.failure or error from None
        finally:
            with suppress(OSError):
                file.close()
            partial.unlink(missing_ok=True)

    def read(self, kind: str, key: str) -> bytes | None:
        with self.reading(kind, key) as file:
            return file.read() if file else None

    def write(self, kind: str, key: str, content: bytes, record: Record | None = None) -> None:
        with self.writing(kind, key, record or {}) as file:
            file.write(content)

    def read_arrays(self, key: str, kind: str = "measurement") -> Arrays | None:
        with self.reading(kind, key) as file:
            if file is None:
                return None
            layout = json.loads(file.readline())
            arrays = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
            for array in arrays.values():
                file.readinto(array.reshape(-1).view(np.uint8).data)
            return arrays

    def write_arrays(self, key: str, arrays: Mapping[str, Any], record: Record, kind: str = "measurement") -> None:
        """Writes a line with each array's name, type and shape, then their bytes. An .npz reads ten times slower."""
        plain = {name: np.asarray(values) for name, values in arrays.items()}
        if objects := [name for name, array in plain.items() if array.dtype.hasobject]:
            raise TypeError(f"The measurement {objects[0]!r} holds objects, not numbers or text.")
        with self.writing(kind, key, record) as file:
            layout = [(name, array.dtype.str, array.shape) for name, array in plain.items()]
            file.write(json.dumps(layout).encode() + b"\n")
            for array in plain.values():
                file.write(array.tobytes())

    def read_state(self, kind: str, key: str) -> dict[str, Any] | None:
        import torch  # the report reads the store without it

        with self.reading(kind, key) as file:
            return torch.load(file, map_location="cpu", weights_only=True) if file else None

    def write_state(self, kind: str, key: str, state: dict[str, Any], record: Record) -> None:
        import torch

        with self.writing(kind, key, record) as file:
            torch.save(state, file)  # type: ignore[arg-type]


class Sink:
    """Writes to a file, and keeps the digest of what went in."""

    def __init__(self, file: BinaryIO, folder: Path) -> None:
        self.file = file
        self.folder = folder
        self.digest = hashlib.sha256()
        self.failure: BaseException | None = None

    def write(self, content: Any) -> int:
        try:
            with _naming_the_folder(self.folder):
                self.digest.update(content)
                return self.file.write(content)
        except BaseException as error:
            self.failure = self.failure or error
            raise

    def flush(self) -> None:
        """Does nothing, since closing the file flushes it."""


def is_whole(file: BufferedReader, name: str) -> bool:
    """Entries of store v1 begin with the same checksum."""
    checksum = file.read(CHECKSUM)
    return hashlib.file_digest(file, lambda: hashlib.sha256(name.encode())).digest() == checksum


def read_record(path: Path) -> Record:
    """The entry is not checked, so the record may describe a damaged one. It is empty if there is none."""
    try:
        with path.open("rb") as file:
            file.seek(CHECKSUM)
            record_length = int.from_bytes(file.read(LENGTH))
            record = json.loads(file.read(min(record_length, 2**24)))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def mark_used(path: Path) -> None:
    with suppress(OSError):  # as for another user's file in a shared store
        os.utime(path)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _naming_the_folder(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"The store's folder {folder} can't be written to: {error.strerror}") from error
