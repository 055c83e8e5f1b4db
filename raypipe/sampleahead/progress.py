"""Difficulty read from training batches, and the part of it that more samples can remove.

A sample is new when it is trained on, so its error is a fair probe that costs nothing. A tally holds the number of
samples and the sum of their errors for each cell of a grid, (2, classes, ...).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

POOLING = 32  # samples that a cell needs before they count for as much as its surroundings
MEMORY = 0.5  # what is left of the past's weight after each round
HORIZON = 4  # an error counts as learnable if this many times its recent fall would remove it
SURE = 1.5  # standard errors


class Reading(NamedTuple):
    error: np.ndarray  # 1 - Pr[correct]
    learnable: np.ndarray  # from 0 to `error`
    improving: np.ndarray  # whether the fall of the error is beyond its noise
    past: np.ndarray  # the tally to give to the next round's `read`


def tally(cells: np.ndarray, errors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`cells` are positions in the flattened grid."""
    size = int(np.prod(shape))
    return np.stack([np.bincount(cells, weights, size) for weights in (None, errors)]).reshape(2, *shape).astype(float)


def read(past: np.ndarray, earlier: np.ndarray, later: np.ndarray, neighbours: Mapping[int, str]) -> Reading:
    """Compare the tally of a round's later half with all that came before it."""
    before = past + earlier
    overall = later[1].sum() / max(later[0].sum(), 1)
    error = np.clip(pool(_mean(later), later[0], _variance(overall), neighbours)[0], 0, 1)
    # Each cell is compared with itself, so that a shift of the sampling does not pass for progress.
    weights = before[0] * later[0] / np.maximum(before[0] + later[0], 1e-9)
    variance = _variance((error + _mean(before)) / 2)
    fall, noise = pool(_mean(before) - _mean(later), weights, variance, neighbours)
    return Reading(error, np.clip(HORIZON * fall, 0, error), fall > SURE * np.sqrt(noise), MEMORY * (before + later))


def pool(
    values: np.ndarray, weights: np.ndarray, variance: np.ndarray | float, neighbours: Mapping[int, str]
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates from means of `weights` samples of this variance, and the estimates' own variance.

    A cell leans on its neighbours, those on their class, and that on all, unless it clearly differs.
    """
    sums = np.stack([weights, weights * values, weights * variance])
    nearby = sums
    for axis, mode in neighbours.items():
        kernel_peak = 1 / np.sqrt(2 * np.pi)
        nearby = gaussian_filter1d(nearby, 1, axis + 1, mode=mode) / kernel_peak
    within_class = sums.sum(axis=tuple(range(2, sums.ndim)), keepdims=True)
    count, total, spread = within_class.sum(axis=1, keepdims=True)
    estimate, noise = total / np.maximum(count, 1e-9), spread / np.maximum(count, 1e-9) ** 2
    for count, total, spread in (within_class, *[nearby] * bool(neighbours), sums):
        own, own_noise = total / np.maximum(count, 1e-9), spread / np.maximum(count, 1e-9) ** 2
        differs = (count >= 1) * (1 - 9 * own_noise / np.maximum((own - estimate) ** 2, 1e-12))
        trust = np.maximum(count / (count + POOLING), differs)
        estimate, noise = estimate + trust * (own - estimate), trust**2 * own_noise + (1 - trust) ** 2 * noise
    return estimate, noise


def _mean(tallied: np.ndarray) -> np.ndarray:
    return tallied[1] / np.maximum(tallied[0], 1e-9)


def _variance(mean: np.ndarray | float) -> np.ndarray:
    """The most that values from 0 to 1 with this mean can have; a little more near the ends, where it is unsure."""
    return np.maximum(mean * (1 - mean), 0.01)
