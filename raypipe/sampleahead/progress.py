"""Difficulty read from training batches, and the part of it that more samples can remove.

A sample is new when it is trained on, so its error is a fair probe that costs nothing. A tally holds the number of
samples and the sum of their errors for each cell of a grid, (2, classes, ...).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts on first use

POOLING = 32  # samples that a cell needs before they count for as much as its surroundings
MEMORY = 0.5  # what is left of the past's weight after each round
HORIZON = 8  # an error counts as learnable if this many times its recent fall would remove it
DOUBT = 1.5  # standard errors that are added to the fall
SURE = 3  # standard errors by which skill has to exceed chance


class Reading(NamedTuple):
    error: np.ndarray  # 1 - Pr[correct]
    learnable: np.ndarray  # from 0 to `error`
    skilled: np.ndarray  # whether the model clearly does better than by guessing
    past: np.ndarray  # the tally to give to the next round's `read`


def tally(cells: np.ndarray, errors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`cells` are positions in the flattened grid."""
    size = int(np.prod(shape))
    return np.stack([np.bincount(cells, weights, size) for weights in (None, errors)]).reshape(2, *shape).astype(float)


def read(
    past: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    neighbours: Mapping[int, str],
    chance: float,
    effort: np.ndarray,
) -> Reading:
    """Compare the tally of a round's later half with all that came before it. `chance` is Pr[correct] of a guess.

    The fall is divided by `effort`, each cell's recent share over its prior's, or favour would feed on itself.
    A slow fall hides in the noise, so a cell in which the model has skill gets the benefit of the doubt. The
    samples that this brings it then settle whether it is still improving.
    """
    before = past + earlier
    error, _ = _pooled_error(later, neighbours)
    so_far, noise = _pooled_error(before + later, neighbours)
    skilled = 1 - so_far > chance + SURE * np.sqrt(noise)
    # Each cell is compared with itself, so that a shift of the sampling does not pass for progress.
    weights = before[0] * later[0] / np.maximum(before[0] + later[0], 1e-9)
    fall, noise = pool(_mean(before) - _mean(later), weights, _variance(so_far), neighbours)
    learnable = np.clip(HORIZON * (fall + skilled * DOUBT * np.sqrt(noise)) / effort, 0, error)
    return Reading(error, learnable, skilled, MEMORY * (before + later))


def _pooled_error(tallied: np.ndarray, neighbours: Mapping[int, str]) -> tuple[np.ndarray, np.ndarray]:
    overall = tallied[1].sum() / max(tallied[0].sum(), 1)
    own = (tallied[1] + 2 * overall + 0.5) / (tallied[0] + 3)  # so that a few samples are never taken as certain
    error, noise = pool(_mean(tallied), tallied[0], _variance(own), neighbours)
    return np.clip(error, 0, 1), noise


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
        nearby = scipy.ndimage.gaussian_filter1d(nearby, 1, axis + 1, mode=mode) / kernel_peak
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
