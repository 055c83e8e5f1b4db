"""Filling the cache from several processes.

They are plain subprocesses. multiprocessing would either fork, which is unsafe once torch or Ray has started
threads, or run the user's script again, which breaks one that has no `__main__` guard.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

from renderers.errors import InputError
from renderers.meshes import cache
from renderers.meshes.cache import BuiltInShape, Record, Source

MAX_WORKERS = 16  # a mesh of a million triangles takes over 1 GB to pack
SECONDS_PER_WORKER = 2.0  # the least work that repays starting one
BYTES_PER_SECOND = 8e6
SECONDS_PER_MESH = 0.005


def build_all(sources: Sequence[Source]) -> Iterator[tuple[Source, Record]]:
    """Build each source, and yield it with its record in the order that they finish."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, MAX_WORKERS, len(sources), int(sum(map(_seconds, sources)) / SECONDS_PER_WORKER))
    if count < 2:
        yield from ((source, cache.build(source)) for source in sources)
        return

    workers = [_Worker() for _ in range(count)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def build(source: Source) -> tuple[Source, Record]:
        worker = idle.get()
        try:
            return source, worker.build(source)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        for done in as_completed([threads.submit(build, source) for source in sources]):
            yield done.result()
    finally:
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()


def _seconds(source: Source) -> float:
    if not isinstance(source, BuiltInShape):
        with suppress(OSError):
            return SECONDS_PER_MESH + source.path.stat().st_size / BYTES_PER_SECOND
    return SECONDS_PER_MESH


class _Worker:
    """A process that builds the sources sent to it. It starts on first use, and again if it is killed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def build(self, source: Source) -> Record:
        if self._process is None:
            environment = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | environment,
            )
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(pickle.dumps(source))
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            status = self.stop()
            if status >= 0:
                raise RuntimeError(f"a worker failed on {cache.name_of(source)}; see its error above") from None
            return Record(failure=f"its reader was stopped by signal {-status}, perhaps for lack of memory")
        if isinstance(answer, InputError):
            raise answer
        return answer

    def stop(self) -> int:
        """End the process by closing its input, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers, between meshes
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a library's print cannot corrupt an answer
    requests = os.fdopen(sys.stdin.fileno(), "rb")
    while requests.peek():
        answer: Record | InputError
        try:
            answer = cache.build(pickle.load(requests))
        except InputError as error:
            answer = error
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    _serve()
