"""metrics.jsonl: a JSON object per line, only ever appended to. docs/runs.md lists the events."""

import json
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from renderers.permits import staging_for
from renderers.storage import naming

Event = dict[str, Any]

INTERVAL_S = 10


class MetricsLog:
    """Without a file it writes nothing, which suits every worker but the first."""

    def __init__(self, file: Path | None, **tags: Any) -> None:
        self._file, self._tags = file, tags

    def add(self, event: str, **values: Any) -> None:
        if self._file:
            staging_for(self._file)  # a superseded worker stops here
            with naming(self._file), self._file.open("a") as handle:
                handle.write(json.dumps({"event": event, "time": round(time.time(), 3), **self._tags, **values}) + "\n")


def read_events(file: Path, offset: int = 0) -> tuple[list[Event], int]:
    """The whole lines from a byte offset on, and the offset after them. What a crash cut short is left out."""
    if not file.exists():
        return [], offset
    with file.open("rb") as handle:
        handle.seek(offset)
        whole = handle.read().rpartition(b"\n")
    events = []
    for line in whole[0].splitlines():
        with suppress(ValueError):  # the next event may have been appended to the stump
            events.append(json.loads(line[max(0, line.rfind(b'{"event"')) :]))
    return events, offset + len(whole[0]) + len(whole[1])


def scalars(event: Event) -> dict[str, float]:
    """The values of an event that are worth a curve."""
    match event["event"]:
        case "progress":
            values = {name: event[name] for name in event.keys() & {"loss", "images_per_s", "data_wait_share"}}
        case "round":
            values = {name: x for name, x in event.items() if name.startswith("val_") or name == "sampling_entropy"}
            if "probe_difficulty" in event:
                values["probe_accuracy"] = 1 - event["probe_difficulty"]
        case "cleaned":
            total = event["kept"] + event["relabelled"] + event["dropped"]
            values = {f"{action}_share": event[action] / total for action in ("relabelled", "dropped")}
        case _:
            values = {}
    return {name: value for name, value in values.items() if math.isfinite(value)}


class Meter:
    """Turns steps into a `progress` event every few seconds, and a `trained` event at the end."""

    def __init__(self, log: MetricsLog, samples: int, total: int) -> None:
        self._log, self._total, self._samples = log, total, samples
        self._waited = 0.0
        self._losses: list[float] = []
        self._first = self._last = self._mark()

    def _mark(self) -> tuple[float, int, float]:
        return time.monotonic(), self._samples, self._waited

    def _since(self, mark: tuple[float, int, float]) -> dict[str, float]:
        seconds, samples, waited = (now - then for now, then in zip(self._mark(), mark, strict=True))
        return {"seconds": seconds, "images_per_s": samples / seconds, "data_wait_share": waited / seconds}

    def waited(self, seconds: float) -> None:
        self._waited += seconds

    def trained(self, samples: int, loss: float) -> None:
        self._samples = samples
        self._losses.append(loss)
        if time.monotonic() - self._last[0] >= INTERVAL_S:
            self.flush()

    def flush(self) -> None:
        if self._losses:
            self._log.add(
                "progress",
                samples=self._samples,
                total=self._total,
                loss=sum(self._losses) / len(self._losses),
                seconds_left=(self._total - self._samples) / self._since(self._first)["images_per_s"],
                **self._since(self._last),
            )
            self._losses, self._last = [], self._mark()

    def finish(self) -> None:
        self._log.add("trained", samples=self._samples, **self._since(self._first))
