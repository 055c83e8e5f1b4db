"""A run's metrics as TensorBoard events."""

from pathlib import Path
from typing import Any

from raypipe.runs.metrics import Event, scalars


class TensorBoard:
    """Steps are samples. The file is opened at the first value, so it costs nothing before training."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def __call__(self, event: Event) -> None:
        for name, value in scalars(event).items():
            if self._writer is None:
                from tensorboardX import SummaryWriter

                self._writer = SummaryWriter(str(self._folder), flush_secs=10)
            tag = f"{name}/{event['stage'].replace(', ', '/').replace(' ', '-')}" if "stage" in event else name
            self._writer.add_scalar(tag, value, event.get("samples", event.get("round")), event["time"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
