"""Telling whether a file has changed: quickly on this machine, or by its content anywhere."""

import hashlib
from pathlib import Path


def stamp(path: Path) -> str:
    """Changes when the file is edited, replaced, made readable, or comes or goes.

    Archives and `cp -p` can restore the time of modification, but not that of the status.
    """
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def content_digest(path: Path) -> str:
    """The same for every copy of the file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return "unreadable"
