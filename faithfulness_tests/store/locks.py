"""Who is working on an entry, and which entries running studies need. All locks die with their process."""

import json
import os
import platform
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

UPKEEP = "upkeep"
POLL = 0.1  # seconds


class Locks:
    def __init__(self, folder: Path, run: str, say: Callable[[str], None]) -> None:
        self.folder = folder
        self.run = run
        self.say = say
        self._lease = folder / f"{uuid.uuid4().hex}.lease"
        self._alive = FileLock(self._lease.with_suffix(".alive"), thread_local=False)

    @contextmanager
    def holding(self, key: str, what: str, wait: bool = True) -> Iterator[None]:
        """Raises `Timeout` if the lock is taken and `wait` is false."""
        lock = FileLock(self.folder / key)
        note = self.folder / f"{key}.holder"
        while True:
            try:
                lock.acquire(blocking=False)
                break
            except Timeout:
                if not wait:
                    raise
                self.announce_wait(key)
                time.sleep(POLL)
        try:
            with suppress(OSError, KeyError):  # the note is a courtesy, and a container's user may have no name
                who = f"process {os.getpid()} of {psutil.Process().username()} on {platform.node()}"
                note.write_text(json.dumps({"run": self.run, "who": who, "what": what}))
            yield
        finally:
            with suppress(OSError):
                note.unlink()
            lock.release()

    def announce_wait(self, key: str) -> None:
        """Tells the user who holds the lock, but only if that is another run."""
        with suppress(OSError, ValueError):
            holder = json.loads((self.folder / f"{key}.holder").read_bytes())
            if holder["run"] != self.run:
                self.say(f"waiting for another run, {holder['who']}, which holds the lock on {holder['what']}")

    def keep(self, keys: Iterable[str]) -> None:
        """Protect these entries from pruning until `release`. Call it before looking for them."""
        with FileLock(self.folder / UPKEEP):
            if not self._alive.is_locked:
                self._alive.acquire()
            with self._lease.open("a") as file:
                file.writelines(f"{key}\n" for key in keys)

    def release(self) -> None:
        if self._alive.is_locked:
            self._lease.unlink(missing_ok=True)
            self._alive.release()
            self._lease.with_suffix(".alive").unlink(missing_ok=True)

    @contextmanager
    def needed(self) -> Iterator[set[str]]:
        """Gives the keys that running studies keep. None can add to them meanwhile."""
        with FileLock(self.folder / UPKEEP):
            keys: set[str] = set()
            for lease in self.folder.glob("*.lease"):
                if self.is_held(f"{lease.stem}.alive"):
                    with suppress(FileNotFoundError):
                        keys.update(lease.read_text().split())
                else:
                    lease.unlink(missing_ok=True)
                    lease.with_suffix(".alive").unlink(missing_ok=True)
            yield keys

    def is_held(self, name: str) -> bool:
        try:
            with FileLock(self.folder / name, blocking=False):
                return False
        except Timeout:
            return True
