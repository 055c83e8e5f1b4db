"""Show a run's metrics as they are written, wherever its workers are. Plain lines also suit job logs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from raypipe.background import alongside
from raypipe.runs.metrics import INTERVAL_S, Event, read_events

log = logging.getLogger(__name__)

UNSPOKEN = ("rendered", "cleaned")


def counter(message: str, interval_s: float = INTERVAL_S) -> Callable[[int, int], None]:
    """Returns a function of `done` and `total` that logs `message`, formatted with them, now and then."""
    shown = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > interval_s:
            shown = time.monotonic()
            log.info(message.format(done=f"{done:,}", total=f"{total:,}"))

    return show


@contextmanager
def showing_progress(metrics_file: Path, *listeners: Callable[[Event], None]) -> Iterator[None]:
    """Each listener also gets every new event. One that fails is dropped with a warning."""
    listening = list(listeners)
    with metrics_file.open("ab+") as handle:  # drop a line that a crash cut short
        handle.seek(0)
        start = handle.truncate(handle.read().rfind(b"\n") + 1)

    def follow(finished: threading.Event) -> None:
        offset, last = start, False
        while not last:
            last = finished.wait(0.25)
            events, offset = read_events(metrics_file, offset)
            for event in events:
                if event["event"] not in UNSPOKEN:
                    log.info(f"[{event['stage']}] {describe(event)}" if "stage" in event else describe(event))
                for listener in tuple(listening):
                    try:
                        listener(event)
                    except Exception as error:  # whatever it is, the run matters more
                        log.warning(f"{type(listener).__name__} gets no more metrics ({error!r})")
                        listening.remove(listener)

    with alongside(follow):
        yield


def describe(event: Event) -> str:
    match event["event"]:
        case "start":
            verb = f"Resuming after {event['samples']:,} samples" if event["samples"] else "Starting"
            return f"{verb}; preparing the training step"
        case "ready":
            return f"Ready after {event['seconds']:.0f} s, with {event['micro_batch']} images per pass"
        case "progress":
            return (
                f"{event['samples'] / event['total']:4.0%}  {event['samples']:,} of {event['total']:,}  "
                f"loss {event['loss']:.2f}  {_rate(event)}  {_duration(event['seconds_left'])} left"
            )
        case "round":
            common = ("event", "stage", "time", "round", "rounds", "samples", "seconds")
            scores = ", ".join(
                f"{name} {value:{',' if isinstance(value, int) else '.3f'}}"
                for name, value in event.items()
                if name not in common
            )
            return f"{'Epoch' if 'stage' in event else 'Round'} {event['round']} of {event['rounds']}: {scores}"
        case "skipped":
            return f"Skipped {event['problem']}"
        case _:
            return f"Trained in {_duration(event['seconds'])}: {_rate(event)}"


def _rate(event: Event) -> str:
    return f"{event['images_per_s']:,.0f} images/s ({event['data_wait_share']:.1%} waiting for data)"


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
