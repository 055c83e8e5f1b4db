"""The camera convention that renders and photos share; docs/conventions.md describes it."""

import numpy as np
from numpy.typing import ArrayLike

from renderers.errors import InputError

AXES = ("+x", "-x", "+y", "-y", "+z", "-z")


def rotation(azimuth_deg: ArrayLike, elevation_deg: ArrayLike, tilt_deg: ArrayLike) -> np.ndarray:
    """Object-to-camera rotations, (..., 3, 3): Rz(tilt) Rx(elevation - 90) Rz(-azimuth)."""
    azimuth, elevation, tilt = (
        np.radians(np.asarray(angle, np.float64)) for angle in (azimuth_deg, elevation_deg, tilt_deg)
    )
    return _turn(tilt, 0, 1) @ _turn(elevation - np.pi / 2, 1, 2) @ _turn(-azimuth, 0, 1)


def _turn(angle: np.ndarray, source: int, target: int) -> np.ndarray:
    """Rotations that carry axis `source` towards axis `target`."""
    matrix = np.tile(np.eye(3), (*angle.shape, 1, 1))
    matrix[..., source, source] = matrix[..., target, target] = np.cos(angle)
    matrix[..., target, source] = np.sin(angle)
    matrix[..., source, target] = -np.sin(angle)
    return matrix


def project(
    points: ArrayLike, object_to_camera: np.ndarray, distance: float, focal: ArrayLike, centre: ArrayLike
) -> np.ndarray:
    """Pixel positions (N, 2) of object-frame points (N, 3); `focal` is one value or (fx, fy)."""
    seen = np.asarray(points, np.float64) @ object_to_camera.T
    return np.asarray(centre) + np.asarray(focal) * seen[:, :2] * (1, -1) / (distance - seen[:, 2:])


def to_object_frame(up: str, front: str) -> np.ndarray:
    """The rotation (3, 3) from a file's axes to the object frame, where +Z is up and the front faces -Y."""
    up_vector, front_vector = _axis(up), _axis(front)
    if up_vector @ front_vector:
        raise InputError(f"up ({up}) and front ({front}) lie on one axis; give two different axes.")
    return np.stack([np.cross(up_vector, front_vector), -front_vector, up_vector])


def _axis(name: str) -> np.ndarray:
    signed = name.strip().lower().rjust(2, "+")
    if signed not in AXES:
        raise InputError(f"{name!r} is not an axis; use one of {', '.join(AXES)}.")
    index = AXES.index(signed)
    return np.eye(3)[index // 2] * (-1) ** index
