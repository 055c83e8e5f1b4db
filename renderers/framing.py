"""Fold each view's crop into its camera, so that no pixel is drawn and thrown away."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def frame(views: np.ndarray, meshes: Sequence[PackedMesh], size: int) -> Cameras:
    """Cameras whose image is the object's tight box plus the view's margins. `meshes` has one per view."""
    turned = rotation(*views["angles_deg"].T)
    to_image = turned * views["stretch"][:, None] * np.array([[1], [-1], [-1]])
    low, high = np.empty((2, len(views), 3))
    for index, (mesh, distance) in enumerate(zip(meshes, views["distance"], strict=True)):
        seen = to_image[index] @ mesh.hull.T
        seen[2] += distance
        seen[:2] /= np.maximum(seen[2], NEAR)
        low[index], high[index] = seen.min(axis=1), seen.max(axis=1)
    nearest = low[:, 2]
    low, high = (np.clip(corner[:, :2], -WIDEST, WIDEST) for corner in (low, high))
    low, high = low - views["margins"][:, :2] * (high - low), high + views["margins"][:, 2:] * (high - low)
    longer = np.maximum((high - low).max(axis=1), 1e-6)
    sides = np.maximum(high - low, (longer * np.where(views["square"], 1, THINNEST))[:, None])
    focal = size / sides
    return Cameras(turned, focal, size / 2 - focal * (low + high) / 2, nearest)
