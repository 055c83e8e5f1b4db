"""Each training sample's error, kept on the device until its round ends."""

import numpy as np
import torch

from raypipe.training.group import Group
from raypipe.training.settings import TrainingSettings
from raypipe.training.step import Tensors

MOST_SAMPLES = 1 << 17  # of a longer round, the last are kept


class ErrorRecord:
    """A sample has a row of its own, so neither a repeated pass nor the number of workers changes the record."""

    def __init__(self, training: TrainingSettings, factors: int, group: Group, saved: np.ndarray | None) -> None:
        self._ends, self._group = np.array(training.round_ends) * training.batch, group
        self._kept = min(MOST_SAMPLES, np.diff(self._ends, prepend=0).max())
        # Bucket + 1 (0 for no sample), error, levels. The last row takes the samples that are not kept.
        self._rows = torch.zeros((self._kept + 1, 2 + factors), dtype=torch.float64, device=group.device)
        if saved is not None and group.rank == 0:
            self._rows[:-1] = torch.from_numpy(saved)

    def places(self, start: int, count: int) -> np.ndarray:
        """The rows of these samples, to be put in their batch as `places`."""
        samples = np.arange(start, start + count)
        return np.minimum(self._ends[np.searchsorted(self._ends, samples, side="right")] - 1 - samples, self._kept)

    def write(self, batch: Tensors, errors: torch.Tensor) -> None:
        columns = batch["buckets"][:, None] + 1, errors[:, None], batch["levels"]
        self._rows.index_copy_(0, batch["places"], torch.cat([column.double() for column in columns], dim=1))

    def state(self) -> np.ndarray:
        """All workers' rows; all of them must ask."""
        rows = self._rows[:-1].clone()
        self._group.add_up(rows)
        return rows.cpu().numpy()

    def take(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The round's buckets, errors and levels in the order of training. The record is left empty."""
        rows = self.state()[::-1]
        self._rows.zero_()
        rows = rows[rows[:, 0] > 0]
        return rows[:, 0].astype(np.int64) - 1, rows[:, 1], rows[:, 2:].astype(np.int64)
