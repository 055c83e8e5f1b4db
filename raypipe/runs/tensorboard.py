"""A run's metrics as TensorBoard events."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from raypipe.runs.metrics import Event, scalars


class TensorBoard:
    """Steps are samples. The file is opened at the first value, so it costs nothing before training.

    tensorboardX's usual writer has a thread, which dies on a full disk and leaves its caller waiting for ever.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def __call__(self, event: Event) -> None:
        for name, value in scalars(event).items():
            from tensorboardX.event_file_writer import EventsWriter, event_pb2
            from tensorboardX.summary import scalar

            if self._writer is None:
                self._folder.mkdir(exist_ok=True)
                self._writer = EventsWriter(str(self._folder / "events"))
            tag = f"{name}/{event['stage'].replace(', ', '/').replace(' ', '-')}" if "stage" in event else name
            step = event.get("samples", event.get("round"))
            self._writer.write_event(event_pb2.Event(wall_time=event["time"], step=step, summary=scalar(tag, value)))
        if self._writer:
            self._writer.flush()

    def close(self) -> None:
        if self._writer:
            with suppress(OSError):  # raised before, by the call that could not flush
                self._writer.close()
