"""This process's place among the data-parallel workers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Group:
    """With more than one worker, torch's process groups must be up."""

    device: torch.device
    rank: int = 0
    size: int = 1
    members: Any = None  # a torch process group; by default all workers

    def split(self, lanes: int) -> tuple[int, "Group"]:
        """Part all workers into equal lanes that train apart. Returns this one's lane, and its place in it."""
        size = self.size // lanes
        members = dist.new_subgroups(size)[0] if 1 < size < self.size else None
        return self.rank // size, Group(self.device, self.rank % size, size, members)

    def shard(self, count: int) -> range:
        """This worker's part of `count` rows. Parts differ in length by one at most."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, tensor: torch.Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor, group=self.members)

    def gather(self, rows: np.ndarray, count: int) -> np.ndarray:
        """All `count` rows on every worker, from each one's `shard(count)`."""
        shard = self.shard(count)
        mine = torch.tensor(rows)
        whole = mine.new_zeros((count, *rows.shape[1:]), device=self.device)
        whole[shard.start : shard.stop] = mine
        self.add_up(whole)
        return whole.cpu().numpy()

    def follow_first(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite these with the first worker's."""
        if self.size > 1:
            for tensor in tensors:
                copy = tensor.detach().contiguous()
                dist.broadcast(copy, group=self.members, group_src=0)
                tensor.detach().copy_(copy)

    def wait_for_all(self) -> None:
        self.gather(np.zeros(1), self.size)
