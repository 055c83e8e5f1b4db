"""Where a list's encoded images are. Sources pickle, and read any rows in any process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from raypipe.web.locations import Location
from renderers.errors import InputError

TEXT = pa.large_string()  # 24 million paths can pass the 2 GB that a plain string array holds


class ImageSource(Protocol):
    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        """Each row's encoded image, or why it cannot be had."""

    def name(self, row: int) -> str:
        """Where a user would look for this image."""


@dataclass(frozen=True)
class Listing:
    """What a reader found, before its ids are made unique and its labels are matched to classes."""

    ids: pa.Array
    source: ImageSource
    labels: pa.Array | None = None  # names or numbers, as stored
    names: Sequence[str] | None = None  # what the numbers 0, 1, ... stand for
    place: Callable[[int], str] | None = None  # where a row's label is written, if not at its image


@dataclass(frozen=True)
class FileSource:
    """One file per row."""

    root: Location
    paths: pa.Array  # absolute, or relative to the root

    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        return self.root.each(self._read, self.paths.take(np.asarray(rows, np.int64)).to_pylist())

    def name(self, row: int) -> str:
        return self._name(self.paths[int(row)].as_py())

    def _name(self, path: str) -> str:
        return path if "://" in path else str(self.root / path)

    def _read(self, path: str) -> bytes | InputError:
        file = None
        try:
            return (file := self.root / path).read_bytes()
        except Exception as error:  # Each file system has errors of its own, and one file never ends a run.
            if file and not isinstance(error, FileNotFoundError):
                file.check_service()  # an outage is not a broken image
            reason = "no such file" if isinstance(error, FileNotFoundError) else error
            return InputError(f"{self._name(path)}: cannot be read ({reason}). Restore it, or take it off the list.")


@dataclass(frozen=True)
class JoinedSource:
    """Several sources, end to end."""

    sources: tuple[ImageSource, ...]
    starts: np.ndarray  # each source's first row

    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        rows = np.asarray(rows, np.int64)
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        found = {
            owner: iter(self.sources[owner].read(rows[owners == owner] - self.starts[owner]))
            for owner in np.unique(owners)
        }
        return [next(found[owner]) for owner in owners]

    def name(self, row: int) -> str:
        owner = int(np.searchsorted(self.starts, row, side="right")) - 1
        return self.sources[owner].name(row - self.starts[owner])
