"""The cache folder, and writes that a reader never sees half done."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from renderers.permits import staging_for

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


def cache_folder(name: str) -> Path:
    """A folder under $RAYPIPE_CACHE, by default ~/.cache/raypipe. Anything in it can be rebuilt."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("RAYPIPE_CACHE") or user_cache / "raypipe").absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """A short stable name for plain values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def source_digest(*files: str | Path) -> str:
    """Changes whenever one of these source files does, so that nothing cached outlives its code."""
    return digest(*(Path(file).read_bytes() for file in files))


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path with the same suffix to write to; it replaces `path` when the block succeeds.

    A `durable` file is also whole after a power cut.
    """
    partial = staging_for(path) / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        with naming(path):
            yield partial
            if durable:
                flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a file or a folder, all at once."""
    hidden = path.rename(staging_for(path) / f".{uuid.uuid4().hex}")
    (shutil.rmtree if hidden.is_dir() else Path.unlink)(hidden)


def flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """On a full disk, the error would name no file or a hidden one."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            error.filename = str(path)
        raise
