"""A training digit changed by one of seven operations: 10 digits x 16 bins."""

import numpy as np
import torch
from torch.nn import functional

from raypipe.digits.inputs import CLASSES, SIDE, Digits
from raypipe.digits.settings import Transforms
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.space import Space
from raypipe.sampleahead.supply import Batch

OPERATIONS = ("rotation", "scale x", "scale y", "shift x", "shift y", "shear x", "shear y")
# Each bin's operation, and its part of the range from -1 to 1.
OPERATION = np.repeat(np.arange(len(OPERATIONS)), [4, 2, 2, 2, 2, 2, 2])
EDGES = np.array([(-1, -0.5), (-0.5, 0), (0, 0.5), (0.5, 1), *[(-1, 0), (0, 1)] * 6])

SPACE = Space(
    np.full((len(CLASSES), len(EDGES)), 1 / (len(CLASSES) * len(EDGES))),
    chance=1 / len(CLASSES),
    labels={"classes": np.array(CLASSES), "operations": np.array(OPERATIONS)[OPERATION], "bin_edges": EDGES},
)


class DigitGenerator:
    """It draws on the CPU whatever `gpu` is: a batch is too small to be worth a card's time."""

    def __init__(self, digits: Digits, transforms: Transforms, seed: int, gpu: int | None) -> None:
        self._images, self._transforms, self._seed = digits.images, transforms, seed
        self._by_label, self._counts = np.argsort(digits.labels, kind="stable"), np.bincount(digits.labels)
        centres = (2 * torch.arange(SIDE) + 1) / SIDE - 1
        self._pixels = torch.cartesian_prod(torch.ones(1), centres, centres).flip(1)  # x, y, 1

    def draw(self, stream: Stream, start: int, buckets: np.ndarray, levels: np.ndarray) -> Batch:
        """`images` (N, 28, 28) float32 from 0 to 255, and `labels` (N,)."""
        labels, bins = np.divmod(buckets, len(EDGES))
        which, where = uniforms(self._seed, stream, start, len(buckets), 2).T
        firsts = self._counts.cumsum() - self._counts
        rows = self._by_label[firsts[labels] + (which * self._counts[labels]).astype(np.int64)]
        low, high = EDGES[bins].T
        amounts = (OPERATION[bins] == np.arange(len(OPERATIONS))[:, None]) * (low + where * (high - low))
        grid = (self._pixels @ self._to_source(amounts)).view(-1, SIDE, SIDE, 2)
        images = functional.grid_sample(torch.from_numpy(self._images[rows, None]).float(), grid, align_corners=False)
        return {"images": images[:, 0].numpy(), "labels": labels}

    def _to_source(self, amounts: np.ndarray) -> torch.Tensor:
        """(N, 3, 2) from a pixel's x, y, 1 to its source. `amounts` (7, N) has one entry a column that is not 0."""
        limits = self._transforms
        angle = np.radians(limits.rotation_deg) * amounts[0]
        scale, shift = 1 + limits.scale * amounts[1:3], 2 * limits.shift_px / SIDE * amounts[3:5]
        shear, cos, sin = limits.shear * amounts[5:], np.cos(angle), np.sin(angle)
        entries = cos / scale[0], sin - shear[1], -sin - shear[0], cos / scale[1], -shift[0], -shift[1]
        return torch.from_numpy(np.stack(entries, axis=1, dtype=np.float32)).view(-1, 3, 2)
