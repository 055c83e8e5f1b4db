"""This process's place among the data-parallel workers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Group:
    """With more than one worker, torch's default process group must be up."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def shard(self, count: int) -> range:
        """This worker's part of `count` rows. Parts differ in length by one at most."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, tensor: torch.Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor)

    def gather(self, rows: np.ndarray, count: int) -> np.ndarray:
        """All `count` rows on every worker, from each one's `shard(count)`."""
        shard = self.shard(count)
        whole = torch.zeros((count, *rows.shape[1:]), dtype=torch.float64, device=self.device)
        whole[shard.start : shard.stop] = torch.from_numpy(rows)
        self.add_up(whole)
        return whole.cpu().numpy()

    def follow_first(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite these with the first worker's."""
        if self.size > 1:
            for tensor in tensors:
                copy = tensor.detach().contiguous()
                dist.broadcast(copy, 0)
                tensor.detach().copy_(copy)

    def wait_for_all(self) -> None:
        self.gather(np.zeros(1), self.size)
