"""A thread that works for as long as a block runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def alongside(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` gets an event that is set when the block ends, and is then waited for."""
    finished = threading.Event()
    thread = threading.Thread(target=work, args=(finished,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
