"""What a few real photos say about where views lie, and where the model fails on them.

Priors here are (classes, azimuths, elevations), and each class's sums to 1.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from raypipe.pose.buckets import BucketGrid

BACK_OFF = 10  # photos that a class needs before they count for as much as the guess from everything else
SPREAD_DEG = (10, 4)  # of a photo's azimuth and elevation, beyond being shared between the nearest buckets
FAILURE_SPREAD_DEG = (40, 20)
FAILURE_BACK_OFF = 5
EM_STEPS = 4
UPRIGHT_ELEVATION_DEG = (10, 15)  # mean and deviation


def upright(grid: BucketGrid, share: float) -> np.ndarray:
    """Things that stand are mostly seen from a little above, and more often from the front than from behind."""
    azimuth, elevation = ((edges[:-1] + edges[1:]) / 2 for edges in grid.edges())
    mean, deviation = UPRIGHT_ELEVATION_DEG
    density = np.exp(np.cos(np.radians(azimuth))[:, None] - 0.5 * ((elevation - mean) / deviation) ** 2)
    return share * _normalised(density) + (1 - share) * grid.even()


def estimate_prior(grid: BucketGrid, counts: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """A prior from few photos per bucket. They are eked out by their mirror images, all classes' and a guess."""
    smooth = _smoothed(grid, counts, SPREAD_DEG)
    broad = _smoothed(grid, smooth + grid.mirrored(smooth), 2 * np.array(SPREAD_DEG))
    # Each leans on the guess as far as it has no photos of its own.
    own, shared = _normalised(broad + guess), _normalised(broad.sum(axis=0) + BACK_OFF * guess)
    prior = _normalised(smooth + BACK_OFF * (0.6 * own + 0.3 * shared + 0.1 * guess))
    prior = (1 - grid.prior_floor) * prior + grid.prior_floor * grid.even()
    return np.where(counts.any(axis=(1, 2), keepdims=True), prior, guess)


def infer_prior(
    grid: BucketGrid, counts: np.ndarray, guess: np.ndarray, classes: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """`estimate_prior` with unlabelled photos too, by expectation-maximisation (Saerens et al., 2002).

    `evidence` (N, azimuths + elevations) is each photo's likelihood by bin. Starting from the labelled photos
    every round keeps an early mistake from feeding on itself.
    """
    likelihood = evidence[:, : grid.azimuths, None] * evidence[:, None, grid.azimuths :] + 1e-30
    prior = estimate_prior(grid, counts, guess)
    for _ in range(EM_STEPS):
        expected = counts.copy()
        np.add.at(expected, classes, _normalised(likelihood * prior[classes]))
        prior = estimate_prior(grid, expected, guess)
    return prior


def relative_failure(grid: BucketGrid, counts: np.ndarray, failures: np.ndarray) -> np.ndarray:
    """The error on the photos near each bucket, over that on all. `failures` is `counts` weighted by error."""
    overall = failures.sum() / counts.sum() + 1e-6
    in_class, of_class = (x.sum(axis=(1, 2), keepdims=True) for x in (counts, failures))
    by_class = (of_class + FAILURE_BACK_OFF * overall) / (in_class + FAILURE_BACK_OFF)
    impulse = np.zeros((1, grid.azimuths, grid.elevations))
    impulse[0, 0, grid.elevations // 2] = 1
    peak = _smoothed(grid, impulse, FAILURE_SPREAD_DEG).max()
    nearby, failed = (_smoothed(grid, x, FAILURE_SPREAD_DEG) / peak for x in (counts, failures))
    return (failed + FAILURE_BACK_OFF * by_class) / (nearby + FAILURE_BACK_OFF) / overall


def _smoothed(grid: BucketGrid, counts: np.ndarray, spread_deg: tuple[float, float] | np.ndarray) -> np.ndarray:
    bins = [spread / (edges[1] - edges[0]) for spread, edges in zip(spread_deg, grid.edges(), strict=True)]
    return gaussian_filter(counts, bins, mode=("wrap", "reflect"), axes=(1, 2))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=(-2, -1), keepdims=True)
