"""One writer at a time for a folder in a bucket.

pyarrow has no conditional write. So each contender writes an object of its own and then lists the folder: of any
two, at least one sees the other. Ages are judged by the server's clock alone.
"""

import logging
import time
from pathlib import Path

from raypipe.s3 import objects
from raypipe.s3.paths import address_of
from renderers.errors import InputError

log = logging.getLogger(__name__)

PREFIX = ".lease-"
RENEW_S = 10.0
EXPIRY_S = 60.0


class LeaseLost(Exception):
    """Another command took the folder over."""


class Lease:
    def __init__(self, folder: Path, holder: str) -> None:
        self.holder, self._object, self._renewed = holder, folder / f"{PREFIX}{holder}", 0.0

    def exists(self) -> bool:
        """Then nobody has held the folder since this lease's holder did."""
        return objects.find(self._object) is not None

    def take(self) -> None:
        """Waits until each other lease expires, and refuses as soon as one is renewed."""
        folder, seen = self._object.parent, dict[str, int]()
        while True:
            self._write()
            found = objects.listing(folder, recursive=False, hidden=True)
            others = {name: info.mtime_ns for name, info in found.items() if name.startswith(PREFIX)}
            now = others.pop(self._object.name, None)
            if now is None or any(seen.get(name, written) != written for name, written in others.items()):
                raise InputError(f"Another command is using {address_of(folder)}. Wait for it, or name another folder.")
            if not others:
                return
            if not seen:
                log.info(f"Waiting up to {EXPIRY_S:.0f} s to see whether the last command on this run is alive")
            seen |= others
            for name, written in others.items():
                if now - written > EXPIRY_S * 1e9:
                    objects.delete(folder / name)
            time.sleep(RENEW_S / 2)  # also after a deletion, which a renewal under way would undo

    def renew(self) -> None:
        if not self.exists():
            raise LeaseLost
        self._write()

    def confirm(self) -> None:
        """Before a write. By the wall clock, which also counts the time that a machine slept."""
        if time.time() - self._renewed > 2 * RENEW_S:
            self.renew()

    def release(self) -> None:
        objects.delete(self._object)

    def _write(self) -> None:
        began = time.time()
        objects.put(self._object, b"raypipe")
        self._renewed = began
