"""Notes that one run's processes leave for each other, in a temporary folder that the first note creates."""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from faithfulness_tests.report.superseding import replace_file


class RunState:
    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self.began = time.time()
        self.lost_workers = 0  # counted by xdist's controller

    @property
    def folder(self) -> Path:
        self._folder = self._folder or os.path.join(tempfile.gettempdir(), f"faithfulness-{uuid.uuid4().hex}")
        return Path(self._folder)

    def has(self, name: str) -> bool:
        return self._folder is not None and (self.folder / name).exists()

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes()) if self.has(name) else None

    def read_all(self, prefix: str) -> dict[str, Any]:
        return {note.name.removeprefix(prefix): self.read(note.name) for note in self.folder.glob(f"{prefix}*")}

    def write(self, name: str, content: Any) -> None:
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            replace_file(self.folder / name, json.dumps(content))
        except OSError as error:
            raise pytest.UsageError(
                f"The temporary folder {tempfile.gettempdir()} can't be written to: {error.strerror}. "
                "Make room, or set TMPDIR."
            ) from error

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return what `compute` gave in the first process to ask. The others wait for it."""
        from filelock import FileLock

        name = f"once-{hashlib.sha256(name.encode(errors='replace')).hexdigest()}"
        with FileLock(self.folder / f".{name}"):
            if not self.has(name):
                self.write(name, compute())
        return self.read(name)

    def remove(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


RUN_STATE = pytest.StashKey[RunState]()
