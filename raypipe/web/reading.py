"""Rows to batches of pixels. Ray Data runs these functions, or threads do where there is no Ray."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, TypeVar

import numpy as np

from raypipe.sampleahead.supply import Batch
from raypipe.web.decoding import fingerprints, read_squares
from raypipe.web.lists import ImageList

T = TypeVar("T")

Read = Callable[[np.ndarray], Batch]
Map = Callable[[Read, np.ndarray, int], Iterator[Batch]]  # what `Read` gives for rows, in order, so many at a time


def read_pixels(images: ImageList, side: int, fit: Literal["squash", "centre"], rows: np.ndarray) -> Batch:
    """`problem` is empty, or says why that row's image is broken and its pixels are zeros."""
    pixels, broken = read_squares(images, rows, side, fit)
    return {"row": rows, "images": pixels, "problem": _problems(broken, len(rows))}


def read_fingerprints(images: ImageList, rows: np.ndarray) -> Batch:
    values, broken = fingerprints(images, rows)
    return {"row": rows, "fingerprint": values, "problem": _problems(broken, len(rows))}


def _problems(broken: dict[int, str], count: int) -> np.ndarray:
    problems = np.full(count, "", object)
    for position, problem in broken.items():
        problems[position] = problem.encode(errors="backslashreplace").decode()  # Arrow takes valid text only
    return problems


def map_in_threads(read: Callable[[np.ndarray], T], rows: np.ndarray, batch: int) -> Iterator[T]:
    threads = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[T]] = deque()
        for start in range(0, len(rows), batch):
            ahead.append(pool.submit(read, rows[start : start + batch]))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def problems_in(batches: Iterable[Batch]) -> dict[int, str]:
    return {
        int(row): str(why) for batch in batches for row, why in zip(batch["row"], batch["problem"], strict=True) if why
    }
