"""Photos that a model is shown every round."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from raypipe.pose.crops import read_crops
from raypipe.pose.photos import Photos
from raypipe.training.group import Group

BATCH = 64


class SharedPhotos:
    """Each worker decodes its share once, and keeps the crops."""

    def __init__(self, photos: Photos, classes: Sequence[str], size: int, group: Group) -> None:
        self.photos, self.classes, self._group = photos, photos.class_indices(classes), group
        # A worker with no share takes a photo all the same, to learn the shape of the results.
        self._shard = group.shard(len(photos))
        rows = list(self._shard) or [0]
        mine = photos.take(rows)
        self._crops, self._own_classes = read_crops(mine.images, mine.boxes, size), self.classes[rows]

    def apply(self, function: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> np.ndarray:
        """The results for all photos of a function of crops and classes. Every worker must call this."""
        parts = (torch.from_numpy(array).split(BATCH) for array in (self._crops, self._own_classes))
        device = self._group.device
        mine = torch.cat([function(crops.to(device), ids.to(device)) for crops, ids in zip(*parts, strict=True)])
        return self._group.gather(mine[: len(self._shard)].cpu().numpy(), len(self.photos))
