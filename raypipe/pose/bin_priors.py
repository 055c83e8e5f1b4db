"""Between probabilities of buckets and the one-degree bins of the azimuth and elevation heads."""

from collections.abc import Sequence

import numpy as np

from raypipe.pose.angles import BINS
from raypipe.pose.buckets import BucketGrid
from renderers.meshes.axes import Symmetry

LEAST_DENSITY = 0.01  # of a uniform one, so that no view is ruled out
FADE_DEG, LEAST_LOGIT = 2, -9
_AZIMUTHS, _ELEVATIONS = np.arange(BINS), (np.arange(BINS) + 180) % BINS - 180


def log_density(
    grid: BucketGrid, probabilities: np.ndarray, symmetries: Sequence[Symmetry], any_tilt: bool
) -> np.ndarray:
    """(classes, 2, 360): the log of how much likelier each azimuth and elevation is than under uniform sampling.

    It is the density of the labels as they are learned: with `any_tilt`, half of a flipping class's are flipped.
    """
    azimuths, elevations = ((edges[:-1] + edges[1:]) / 2 for edges in grid.edges())
    densities = []
    for shares, symmetry in zip(probabilities.reshape(-1, *grid.even().shape), symmetries, strict=True):
        around, up = (shares.sum(axis) / max(shares.sum(), 1e-300) / grid.even().sum(axis) for axis in (1, 0))
        same = _AZIMUTHS + np.arange(symmetry.turns)[:, None] * 360 / symmetry.turns
        signs = np.array([1, -1] if symmetry.flips and any_tilt else [1])[:, None]
        densities.append(
            [
                np.interp(signs[..., None] * same, azimuths, around, period=360).mean((0, 1)),
                np.interp(signs * _ELEVATIONS, elevations, up).mean(0),
            ]
        )
    return np.log(np.maximum(densities, LEAST_DENSITY))


def log_extent(grid: BucketGrid, tilt_deg: float | None, heads: int) -> np.ndarray:
    """(heads, 360): logits for the elevations and tilts that are drawn at all. None stands for any tilt."""
    logits = np.zeros((heads, BINS), np.float32)
    logits[1] = -np.abs(_ELEVATIONS - np.clip(_ELEVATIONS, *grid.elevation_deg)) / FADE_DEG
    if tilt_deg is not None:
        logits[2] = -np.abs(_ELEVATIONS) / (tilt_deg + FADE_DEG / 2)
    return np.maximum(logits, LEAST_LOGIT)


def bucket_likelihood(grid: BucketGrid, mass: np.ndarray) -> np.ndarray:
    """(N, azimuths + elevations), from bin probabilities (N, 2, 360) that hold under uniform sampling."""
    azimuths, elevations = grid.edges()
    around = np.searchsorted(azimuths[1:], _AZIMUTHS, side="right") % grid.azimuths
    up = np.searchsorted(elevations[1:-1], _ELEVATIONS, side="right")
    by_elevation = mass[:, 1] @ np.eye(grid.elevations)[up] / grid.even().sum(axis=0)
    return np.hstack([mass[:, 0] @ np.eye(grid.azimuths)[around], by_elevation])
