"""Probabilities for a stream of batches, with reading and both transfers hidden behind the network."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat

import numpy as np
import torch

from raypipe.sampleahead.supply import Batch
from raypipe.training.memory import images_per_pass
from raypipe.training.prefetch import Prefetcher, read_back
from raypipe.training.step import Tensors
from raypipe.web.crops import centre_crops
from raypipe.web.model import Classifier, Ensemble
from raypipe.web.resampling import squares

GPU_PIXELS_PER_PASS = 288 * 299**2  # two images' 144 crops; on fewer, a GPU waits for its kernels to be launched


def crops_per_pass(size: int, gpu: bool) -> int:
    return min(1024, max(2, GPU_PIXELS_PER_PASS // size**2)) if gpu else images_per_pass(size)


def centre_views(size: int, count: int, compiled: bool, batch: Tensors) -> torch.Tensor:
    """(N, count, size, size, 3) of pictures that were packed as central squares."""
    return centre_crops(squares(batch["pixels"], batch["shapes"], compiled), size, count)


def predict_batches(
    model: Classifier | Ensemble,
    views: Callable[[Tensors], torch.Tensor],
    batches: Iterator[Batch],
    count: int,
    prefetch: Prefetcher,
) -> Iterator[np.ndarray]:
    """(N, classes) for each of `count` batches, which are taken on the prefetcher's thread."""
    staged = prefetch(repeat(partial(next, batches), count))
    return read_back(model.probabilities(views(batch)) for batch in staged)
