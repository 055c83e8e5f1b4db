"""The cache folder, and writes that a reader never sees half done, and a superseded writer cannot make."""

import errno
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

LEASE = ".ray"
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


@dataclass(frozen=True)
class Lease:
    """The right to write in `folder`, for processes that cannot hold its lock and may outlive the one that does.

    They move every file into place from `staging`. Once that is taken away, nothing of theirs arrives, however
    far it had got.
    """

    folder: Path
    staging: Path

    def hold(self) -> None:
        """For the rest of this process's life."""
        _held.append(self)


_held: list[Lease] = []


@contextmanager
def lease(folder: Path) -> Iterator[Lease]:
    """A new lease, and the only one. The folder above its `staging` is free for the holders' scratch files."""
    revoke_leases(folder)
    own = Path(tempfile.mkdtemp(prefix=LEASE, dir=folder))
    try:
        (own / "staging").mkdir()
        yield Lease(folder, own / "staging")
    finally:
        _revoke(own)


def revoke_leases(folder: Path) -> None:
    for old in list(folder.glob(f"{LEASE}{'?' * 8}/")):
        _revoke(old)


def _revoke(own: Path) -> None:
    with suppress(FileNotFoundError):
        (own / "staging").rename(own / "revoked")
    shutil.rmtree(own, ignore_errors=True)


def staging_for(path: Path) -> Path:
    """The folder in which to prepare `path`."""
    for held in _held:
        if path.is_relative_to(held.folder):
            held.staging.stat()  # fails once the lease is revoked
            return held.staging
    return path.parent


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
