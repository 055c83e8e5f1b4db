"""Fold each view's crop into its camera, so that no pixel is drawn and thrown away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from renderers.camera import rotation
from renderers.meshes.packed import PackedMesh

NEAR = 0.02  # the near plane, in diagonals
WIDEST = 2.0  # tangent of the largest angle off the axis, which bounds the crop from inside an object
THINNEST = 1 / 16  # a box thinner than this share of its length, such as a sheet seen edge on, is widened


@dataclass(frozen=True)
class Cameras:
    """Pinhole cameras in the terms of `renderers.camera.project`, a row per view."""

    rotation: np.ndarray  # (N, 3, 3) object to camera
    focal: np.ndarray  # (N, 2) pixels
    centre: np.ndarray  # (N, 2) pixels
    nearest: np.ndarray  # (N,) depth of the nearest vertex, which may be behind the camera


@numba.njit(cache=True, error_model="numpy", fastmath={"nnan", "nsz"})
def _bound(hull: np.ndarray, to_image: np.ndarray, distance: float, bounds: np.ndarray) -> None:
    """Fill `bounds` (2, 3) with the hull's least and greatest tangents across and down, and depths."""
    m, low, high = to_image, (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
    for index in range(len(hull)):
        x, y, z = hull[index, 0], hull[index, 1], hull[index, 2]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + distance
        across = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z) / max(depth, NEAR)
        down = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z) / max(depth, NEAR)
        low = min(low[0], across), min(low[1], down), min(low[2], depth)
        high = max(high[0], across), max(high[1], down), max(high[2], depth)
    for axis in range(3):
        bounds[0, axis], bounds[1, axis] = low[axis], high[axis]


def frame(views: np.ndarray, meshes: Sequence[PackedMesh], size: int) -> Cameras:
    """Cameras whose image is the object's tight box plus the view's margins. `meshes` has one per view."""
    return frame_hulls(views, [mesh.hull for mesh in meshes], size)


def frame_hulls(views: np.ndarray, hulls: Sequence[np.ndarray], size: int) -> Cameras:
    turned = rotation(*views["angles_deg"].T)
    to_image = turned * views["stretch"][:, None] * np.array([[1], [-1], [-1]])
    bounds = np.empty((len(views), 2, 3))
    for arguments in zip(hulls, to_image, views["distance"].tolist(), bounds, strict=True):
        _bound(*arguments)
    low, high = bounds[:, 0], bounds[:, 1]
    nearest = low[:, 2]
    low, high = (np.clip(corner[:, :2], -WIDEST, WIDEST) for corner in (low, high))
    low, high = low - views["margins"][:, :2] * (high - low), high + views["margins"][:, 2:] * (high - low)
    longer = np.maximum((high - low).max(axis=1), 1e-6)
    sides = np.maximum(high - low, (longer * np.where(views["square"], 1, THINNEST))[:, None])
    focal = size / sides
    return Cameras(turned, focal, size / 2 - focal * (low + high) / 2, nearest)
