"""Rows to batches of pixels. Ray Data runs these functions, or threads do where there is no Ray."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, Protocol, TypeVar

import numpy as np

from raypipe.runs.progress import counter
from raypipe.sampleahead.supply import Batch
from raypipe.web.decoding import CHANGED, fingerprints, read_packed
from raypipe.web.lists import ImageList
from renderers.errors import InputError

FEW = 20
THREADS = min(os.cpu_count() or 1, 16)
T = TypeVar("T")


class Rows(Protocol):
    """Row numbers, in an array or computed as they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray: ...


Read = Callable[[np.ndarray], Batch]
Map = Callable[[Read, Rows, int], Iterator[Batch]]  # what `Read` gives for rows, in order, so many at a time


def read_pictures(images: ImageList, side: int, fit: Literal["squash", "centre"], rows: np.ndarray) -> Batch:
    """`problem` is empty, or says why that row's image is broken and its picture is black."""
    pixels, shapes, broken = read_packed(images, rows, side, fit)
    return {"row": rows, "pixels": pixels, "shapes": shapes, "problem": _problems(broken, len(rows))}


def pictures_in(batch: Mapping[str, T]) -> dict[str, T]:
    """The part of what `read_pictures` gives that goes to the device."""
    return {name: values for name, values in batch.items() if name in ("pixels", "shapes")}


def read_fingerprints(images: ImageList, rows: np.ndarray) -> Batch:
    values, broken, checksums = fingerprints(images, rows)
    return {"row": rows, "fingerprint": values, "checksum": checksums, "problem": _problems(broken, len(rows))}


def _problems(broken: dict[int, str], count: int) -> np.ndarray:
    problems = np.full(count, "", object)
    for position, problem in broken.items():
        problems[position] = problem.encode(errors="backslashreplace").decode()  # Arrow takes valid text only
    return problems


def map_in_threads(read: Callable[[np.ndarray], T], rows: Rows, batch: int) -> Iterator[T]:
    with ThreadPoolExecutor(THREADS) as pool:
        ahead: deque[Future[T]] = deque()
        for start in range(0, len(rows), batch):
            ahead.append(pool.submit(read, rows[start : start + batch]))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def problems_in(batches: Iterable[Batch]) -> dict[int, str]:
    return {
        int(batch["row"][place]): str(batch["problem"][place])
        for batch in batches
        for place in np.flatnonzero(batch["problem"] != "")
    }


class LateLosses:
    """Images that passed the survey and can no longer be read. A few are broken files; many are an outage."""

    def __init__(self) -> None:
        self.problems: dict[int, str] = {}  # by row
        self._recent: deque[bool] = deque(maxlen=1000)

    def note(self, batch: Batch) -> list[str]:
        """Returns the problems that are new. An image that is readable but no longer the same stops the run."""
        new = {row: why for row, why in problems_in([batch]).items() if row not in self.problems}
        if changed := [why for why in new.values() if why.endswith(CHANGED)]:
            raise InputError(
                f"{changed[0]} Put it back, or empty it to have it skipped, and run the same command again; "
                "or name another folder with --out to train on the data as it is now."
            )
        self.problems |= new
        self._recent.extend((batch["problem"] != "").tolist())
        if len(self.problems) > FEW and sum(self._recent) > len(self._recent) / 5:
            raise InputError(
                f"{len(self.problems):,} images can no longer be read, such as {self.problems[min(self.problems)]}\n"
                "Restore the storage, and run the same command again to resume."
            )
        return list(new.values())


def with_progress(batches: Iterable[Batch], total: int, verb: str) -> Iterator[Batch]:
    done, show = 0, counter(verb + " {done} of {total} images")
    for batch in batches:
        yield batch
        done += len(batch["row"])
        show(done, total)
