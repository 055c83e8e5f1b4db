"""Keep a report up to date while its run trains."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from raypipe.runs.folder import RunFolder

log = logging.getLogger(__name__)

INTERVAL_S = 20.0
REST = 100  # seconds between refreshes, per second that one takes: half a percent of two cores


def try_report(run: RunFolder, inputs: Any = None) -> None:
    try:
        from raypipe.report.writing import write_report

        write_report(run, inputs)
    except Exception as error:  # whatever it is, the run matters more
        log.warning(f"{run.report_file} could not be written ({error!r}). Try `raypipe report` later.")


@contextmanager
def refreshing(run: RunFolder, has_begun: Callable[[], bool], inputs: Any = None) -> Iterator[None]:
    """Writes the report now and then once training `has_begun`, and at the end unless the user interrupts."""
    finished = threading.Event()

    def refresh() -> None:
        cost = 0.0
        while not finished.wait(max(INTERVAL_S, REST * cost)):
            if has_begun():
                began = time.thread_time()
                try_report(run, inputs)
                cost = time.thread_time() - began

    log.info(f"Report, refreshed during training: {run.report_file}")
    thread = threading.Thread(target=refresh, daemon=True)
    thread.start()
    interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        finished.set()
        if not interrupted:
            thread.join()
            try_report(run, inputs)
            log.info(f"Report: {run.report_file}")
