"""Views that a class's declared symmetry makes the same."""

import logging
from collections.abc import Sequence

import numpy as np

from renderers.camera import rotation
from renderers.meshes.axes import FILE_NAME, ROUND, Symmetry
from renderers.meshes.library import MeshLibrary

log = logging.getLogger(__name__)

MOST_MISMATCH = 0.06  # in diagonals; a hexagonal head still passes for round
CHECKED_PER_CLASS = 8


def flipped(angles_deg: np.ndarray) -> np.ndarray:
    """The same view of an object that was given half a turn about its front axis."""
    azimuth, elevation, tilt = angles_deg.T
    return np.column_stack([-azimuth % 360, -elevation, tilt % 360 - 180])


def nearest_equivalent(angles_deg: np.ndarray, towards_deg: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Of the views that look like each row of angles (N, 3), the one nearest to the row of `towards_deg`."""
    best, closest = angles_deg.astype(float), np.full(len(angles_deg), -np.inf)
    for candidate in (angles_deg, flipped(angles_deg))[: 1 + symmetry.flips]:
        # Adding x to the azimuth makes the trace of the rotation between the two a cos x + b sin x + c.
        m = rotation(*towards_deg.T).swapaxes(1, 2) @ rotation(*candidate.T)
        a, b = m[:, 0, 0] + m[:, 1, 1], m[:, 1, 0] - m[:, 0, 1]
        turn, period = np.arctan2(b, a), 2 * np.pi / symmetry.turns
        if symmetry.turns != ROUND:
            turn = (turn / period).round() % symmetry.turns * period
        trace = a * np.cos(turn) + b * np.sin(turn) + m[:, 2, 2]
        better = trace > closest
        best[better] = np.column_stack([(candidate[:, 0] + np.degrees(turn)) % 360, candidate[:, 1:]])[better]
        closest = np.maximum(closest, trace)
    return best


def warn_of_false_symmetry(meshes: MeshLibrary, symmetries: Sequence[Symmetry]) -> None:
    for kind, symmetry in enumerate(symmetries):
        steps = {1, symmetry.turns // 8, symmetry.turns // 4, symmetry.turns // 2} - {0, symmetry.turns}
        turns = [rotation(0, 90, 360 * step / symmetry.turns) for step in steps]
        turns += [np.diag([-1, 1, -1])] * symmetry.flips
        for index in np.flatnonzero(meshes.class_of == kind)[:CHECKED_PER_CLASS].tolist():
            if any(_mismatch(meshes[index].hull, turn) > MOST_MISMATCH for turn in turns):
                up, front = meshes.axes(index)
                log.warning(
                    f"{meshes.names[index]} does not have its declared symmetry with up {up} and front {front}, so "
                    f"real errors would be forgiven. Correct its axes or its symmetry in {FILE_NAME}."
                )
                break


def _mismatch(hull: np.ndarray, turn: np.ndarray) -> float:
    """How far the turned hull's reach in any direction is from the hull's, wherever the axis passes."""
    directions = np.random.default_rng(0).normal(size=(128, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    gaps = (hull @ turn @ directions.T).max(axis=0) - (hull @ directions.T).max(axis=0)
    return float(abs(gaps - directions @ np.linalg.lstsq(directions, gaps, rcond=None)[0]).max())
