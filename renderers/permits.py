"""Keep a writer that has been superseded from changing a folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

PREFIX = ".ray"


@dataclass(frozen=True)
class Permit:
    """The right to write in `folder`, for processes that cannot hold its lock and may outlive the one that does.

    They move every file into place from `staging`. Once that is taken away, nothing of theirs arrives, however
    far it had got.
    """

    folder: Path
    staging: Path

    def hold(self) -> None:
        """For the rest of this process's life."""
        _held.append(self)


_held: list[Permit] = []


@contextmanager
def permit(folder: Path) -> Iterator[Permit]:
    """A new permit, and the only one. The folder above its `staging` is free for the holders' scratch files."""
    revoke_permits(folder)
    own = Path(tempfile.mkdtemp(prefix=PREFIX, dir=folder))
    try:
        (own / "staging").mkdir()
        yield Permit(folder, own / "staging")
    finally:
        _revoke(own)


def revoke_permits(folder: Path) -> None:
    for old in list(folder.glob(f"{PREFIX}{'?' * 8}/")):
        _revoke(old)


def _revoke(own: Path) -> None:
    with suppress(FileNotFoundError):
        (own / "staging").rename(own / "revoked")
    shutil.rmtree(own, ignore_errors=True)


def staging_for(path: Path) -> Path:
    """The folder in which to prepare `path`."""
    for held in _held:
        if path.is_relative_to(held.folder):
            held.staging.stat()  # fails once the permit is revoked
            return held.staging
    return path.parent
