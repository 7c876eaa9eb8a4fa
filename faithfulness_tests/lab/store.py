"""Files addressed by content: written atomically, and checked on every read."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import BaseFileLock, FileLock

FORMAT = 1
Arrays = Mapping[str, np.ndarray]


class Store:
    """An entry is the SHA-256 of its name and content, then the content. A damaged entry reads as absent.

    Write an entry only while holding its key's lock.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / f"v{FORMAT}"

    def create(self) -> None:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        if not (self.root / ".gitignore").exists():
            (self.root / ".gitignore").write_text("*\n")

    def path(self, kind: str, key: str) -> Path:
        return self.root / f"{key}.{kind}"

    def lock(self, key: str) -> BaseFileLock:
        """The operating system releases it when its holder dies."""
        return FileLock(self.root / "locks" / key)

    def read(self, kind: str, key: str) -> bytes | None:
        path = self.path(kind, key)
        try:
            entry = path.read_bytes()
        except FileNotFoundError:
            return None
        return entry[32:] if entry[:32] == _checksum(path, entry[32:]) else None

    def write(self, kind: str, key: str, content: bytes) -> None:
        path = self.path(kind, key)
        with self.writing(path) as file:
            file.write(_checksum(path, content))
            file.write(content)

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """A file that replaces `path` only once it is whole. The next writer reuses what a killed one left."""
        partial = path.with_name(path.name + ".partial")
        try:
            with partial.open("wb") as file:
                yield file
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def read_arrays(self, key: str) -> Arrays | None:
        content = self.read("measurement", key)
        return None if content is None else dict(np.load(io.BytesIO(content), allow_pickle=False))

    def write_arrays(self, key: str, arrays: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        self.write("measurement", key, buffer.getvalue())

    def read_state(self, kind: str, key: str) -> dict[str, Any] | None:
        import torch  # the report reads the store without it

        content = self.read(kind, key)
        return None if content is None else torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    def write_state(self, kind: str, key: str, state: dict[str, Any]) -> None:
        import torch

        buffer = io.BytesIO()
        torch.save(state, buffer)
        self.write(kind, key, buffer.getvalue())


def _checksum(path: Path, content: bytes) -> bytes:
    digest = hashlib.sha256(path.name.encode())
    digest.update(content)
    return digest.digest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
