"""Depth, normals and object coordinates, where the ray through each pixel's centre meets the face seen there."""

from typing import NamedTuple

import numba
import numpy as np

from renderers.meshes.packed import LOOKS
from renderers.staging import Pinhole, Placed


class Geometry(NamedTuple):
    """Zero where nothing is seen."""

    depth: np.ndarray  # (H, W) along the camera's z, in the scene's units
    normals: np.ndarray  # (H, W, 3) in the camera's frame, on the side that is seen
    coordinates: np.ndarray  # (H, W, 3)

    @classmethod
    def empty(cls, camera: Pinhole) -> "Geometry":
        shape = camera.height, camera.width
        return cls(np.zeros(shape, np.float32), np.zeros((*shape, 3), np.float32), np.zeros((*shape, 3), np.float32))

    def add(self, camera: Pinhole, placed: Placed, faces: np.ndarray, to_coordinates: np.ndarray) -> None:
        """Overwrite the pixels at which `faces` has a face + 1. `to_coordinates` (3, 4) maps the packed mesh."""
        mesh, turn = placed.mesh, placed.rotation / placed.view["stretch"]
        maps = np.stack([placed.pose * placed.diagonal, np.column_stack([turn, np.zeros(3)]), to_coordinates])
        _intersect(faces, mesh.vertices, mesh.faces, mesh.section(LOOKS), maps, camera.focal, camera.centre, *self)


Vector = tuple[float, float, float]
_jit = numba.njit(cache=True, nogil=True, error_model="numpy")


@_jit
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_jit
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_jit
def _mix(w: Vector, a: Vector, b: Vector, c: Vector) -> Vector:
    return _dot(w, (a[0], b[0], c[0])), _dot(w, (a[1], b[1], c[1])), _dot(w, (a[2], b[2], c[2]))


@_jit
def _mapped(m: np.ndarray, x: float, y: float, z: float) -> Vector:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@_jit
def _corners(m: np.ndarray, vertices: np.ndarray, corners: np.ndarray) -> tuple[Vector, Vector, Vector]:
    a, b, c = vertices[corners[0]], vertices[corners[1]], vertices[corners[2]]
    return _mapped(m, a[0], a[1], a[2]), _mapped(m, b[0], b[1], b[2]), _mapped(m, c[0], c[1], c[2])


@_jit
def _normal(m: np.ndarray, packed: int) -> Vector:
    return _mapped(m, (packed & 1023) - 512, (packed >> 10 & 1023) - 512, (packed >> 20) - 512)


@_jit
def _intersect(
    seen: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    looks: np.ndarray,
    maps: np.ndarray,
    focal: np.ndarray,
    centre: np.ndarray,
    depth: np.ndarray,
    normals: np.ndarray,
    coordinates: np.ndarray,
) -> None:
    last = -1
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            face = seen[y, x] - 1
            if face < 0:
                continue
            if face != last:
                last, look = face, looks[face]
                a, b, c = _corners(maps[0], vertices, faces[face])
                p, q, r = _corners(maps[2], vertices, faces[face])
                na, nb, nc = _normal(maps[1], look[0]), _normal(maps[1], look[1]), _normal(maps[1], look[2])
                bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
                away = 1.0 if _dot(a, bc) > 0 else -1.0
            ray = away * (x + 0.5 - centre[0]) / focal[0], away * (y + 0.5 - centre[1]) / focal[1], away
            # A ray within rounding of an edge is kept on the face, however steeply that is seen.
            w = max(_dot(ray, bc), 1e-300), max(_dot(ray, ca), 1e-300), max(_dot(ray, ab), 1e-300)
            total = w[0] + w[1] + w[2]
            w = w[0] / total, w[1] / total, w[2] / total
            normal, point = _mix(w, na, nb, nc), _mix(w, p, q, r)
            unit = -away / np.sqrt(_dot(normal, normal))
            depth[y, x] = _mix(w, a, b, c)[2]
            for axis in range(3):
                normals[y, x, axis], coordinates[y, x, axis] = normal[axis] * unit, point[axis]
