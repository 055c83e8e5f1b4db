"""Removing the cache's entries for meshes that have changed, once no job can still be drawing them."""

import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path

REPLACED = "replaced"  # a folder with an empty file, named by its key, for each entry to remove


def note_replaced(folder: Path, old_key: str, new_key: str) -> None:
    if old_key and old_key != new_key:
        (folder / REPLACED).mkdir(exist_ok=True)
        (folder / REPLACED / old_key).touch()
    if new_key:  # an edit may have been undone
        (folder / REPLACED / new_key).unlink(missing_ok=True)


def hold(folder: Path, user: object) -> None:
    """Remove replaced entries if the cache has no other user, and then keep all for as long as `user` lives."""
    with suppress(OSError):  # nothing is removed from a cache that cannot be written or locked
        lock = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(user, os.close, lock)
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for mark in (folder / REPLACED).glob("*"):
                (folder / f"{mark.name}.npy").unlink(missing_ok=True)
                mark.unlink()
        fcntl.flock(lock, fcntl.LOCK_SH)
