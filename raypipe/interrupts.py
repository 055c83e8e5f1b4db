"""Ctrl-C and SIGTERM end a command in the same way, and within seconds."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)
TIDY_S = 10


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt. If tidying up is slow, the process ends where it is."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        if received:  # `timeout` and others signal a process and then its group
            return
        received.append(number)
        deadline = threading.Timer(TIDY_S, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        raise KeyboardInterrupt

    heeded = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        if received:  # whatever a library has made of the exception
            print("Interrupted. Training and rendering resume on the same command.", file=sys.stderr)
            sys.exit(128 + received[0])
        for number, handler in before.items():
            signal.signal(number, handler)


def interrupt_main() -> None:
    """From another thread. A command that a script starts in the background ignores Ctrl-C."""
    _thread.interrupt_main(signal.SIGINT if callable(signal.getsignal(signal.SIGINT)) else signal.SIGTERM)


@contextmanager
def keeping_sigterm() -> Iterator[None]:
    """Around Ray's start, which installs a handler that prints a native stack."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
