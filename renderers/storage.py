"""The cache folder, and writes that a reader never sees half done."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix to write to; it replaces `path` when the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
