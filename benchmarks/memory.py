"""The memory of a job's processes over its course."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from raypipe.background import alongside

INTERVAL_S = 5


@contextmanager
def watching_memory() -> Iterator[list[float]]:
    """A list that grows by the gigabytes that this process and its descendants hold, shared pages left out."""
    sizes: list[float] = []
    own = psutil.Process()

    def watch(finished: threading.Event) -> None:
        while not finished.wait(INTERVAL_S):
            total = 0
            for process in (own, *own.children(recursive=True)):
                with suppress(psutil.Error):
                    memory = process.memory_info()
                    total += memory.rss - memory.shared
            sizes.append(total / 1e9)

    with alongside(watch):
        yield sizes


def peaks_by_quarter(sizes: list[float]) -> list[float]:
    count = len(sizes)
    return [round(max(sizes[count * n // 4 : count * (n + 1) // 4], default=0), 2) for n in range(4)]
