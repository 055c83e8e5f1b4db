"""Which failures are worth another try, and for how long."""

import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from ray.exceptions import OutOfDiskError, RayTaskError

from raypipe.runs import RunFailed, is_full_disk
from renderers.errors import InputError

log = logging.getLogger(__name__)

RESTARTS = 5  # in a row without progress
PAUSE_S = 1  # doubled each time, which outlasts Ray's belief in a node that has gone
WAIT_S = 3600  # for a node to take the place of a lost one
RESUME = "Run the same command again to resume."


class Restarts:
    """A context for one try, which swallows the error if another should follow. `progress` changes as work is kept.

    Unknown errors are tried again too: the survivors of a lost worker fail with whatever their library raises.
    """

    def __init__(self, what: str, progress: Callable[[], object]) -> None:
        self._what, self._progress = what, progress
        self._reached, self._in_a_row = progress(), 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        causes = _causes(error)
        for cause in causes:
            if isinstance(cause, InputError | RunFailed) or is_full_disk(cause):
                raise cause from None
            if isinstance(cause, OutOfDiskError):
                raise RunFailed(f"The disk that holds Ray's own files is full.\n{cause}\n{RESUME}") from None
        if (reached := self._progress()) != self._reached:
            self._reached, self._in_a_row = reached, 0
        if self._in_a_row == RESTARTS:
            raise RunFailed(f"{self._what} got no further in {RESTARTS} restarts. {error}\n{RESUME}") from None
        self._in_a_row += 1
        why = brief(f"{type(causes[0]).__name__}: {causes[0]}")
        log.warning(f"{self._what} was cut short, and restarts ({self._in_a_row} of {RESTARTS}). {why}")
        time.sleep(PAUSE_S * 2 ** (self._in_a_row - 1))
        return True


def milestones(run: Path) -> set[Path]:
    """What a run's folder holds of the work that a restart would not repeat."""
    found = (Path(folder, name) for folder, _, names in os.walk(run) for name in names)  # files may vanish meanwhile
    marks = ("checkpoints/[0-9]*/state.json", "results.json", "part-*")
    return {file for file in found if any(map(file.match, marks))}


def brief(error: str) -> str:
    """On one line, without Ray's ids and general advice."""
    return " ".join(re.sub(r"\t(actor_id|namespace): .*|(?s:Worker exit type.*)", "", error).split())[:400]


def _causes(error: BaseException) -> list[BaseException]:
    """What went wrong, without the errors that Ray wraps around it."""
    if isinstance(error, RayTaskError):
        return _causes(error.cause)
    inner = [*getattr(error, "worker_failures", {}).values()]
    inner += [getattr(error, name) for name in ("controller_failure", "health_check_failure") if hasattr(error, name)]
    return [cause for each in inner for cause in _causes(each)] or [error]
