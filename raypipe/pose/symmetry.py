"""Views that a class's declared symmetry makes the same."""

import numpy as np

from renderers.camera import rotation
from renderers.meshes.axes import ROUND, Symmetry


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
