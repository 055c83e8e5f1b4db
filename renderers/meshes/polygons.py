"""Polygons to triangles. A fan, which is all that trimesh offers, spills outside a concave polygon."""

import numpy as np

from renderers import limits


def triangulate(points: np.ndarray) -> np.ndarray:
    """Corner numbers (N, K - 2, 3) of triangles that cover polygons (N, K, 3) and keep their winding."""
    count, sides = points.shape[:2]
    fan = np.array([(0, k, k + 1) for k in range(1, sides - 1)])
    triangles = np.tile(fan, (count, 1, 1))
    if sides == 3:
        return triangles
    spokes = np.nan_to_num(points - points[:, :1], posinf=0, neginf=0)
    areas = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normal = areas.sum(axis=1)
    folded = np.flatnonzero((np.einsum("ntx,nx->nt", areas, normal) < 0).any(axis=1))
    if sides == 4:
        triangles[folded] = (fan + 1) % 4  # the other diagonal
        return triangles
    for index in folded:
        limits.check_mesh(sides, limits.MAX_CONCAVE_CORNERS, "corners in one concave polygon")
        outline = spokes[index]
        across = np.cross(normal[index], np.eye(3)[np.abs(normal[index]).argmin()])
        plane = np.stack([across, np.cross(normal[index], across)])
        triangles[index] = _clip_ears(outline @ (plane / np.linalg.norm(plane, axis=1, keepdims=True)).T)
    return triangles


def _clip_ears(outline: np.ndarray) -> list[tuple[int, int, int]]:
    """Triangles of an anticlockwise outline (K, 2), which may visit a point twice to cut out a hole."""
    tolerance = 1e-12 * np.ptp(outline, axis=0).max() ** 2
    left = list(range(len(outline)))
    triangles = []
    position = refused = 0
    while len(left) > 2:
        position %= len(left)
        ear = left[position - 1], left[position], left[(position + 1) % len(left)]
        # An outline that crosses itself may have no ear; it is then cut anywhere.
        if refused >= len(left) or _is_ear(outline[list(ear)], outline[left], tolerance):
            triangles.append(ear)
            del left[position]
            refused = 0
        else:
            position += 1
            refused += 1
    return triangles


def _is_ear(corners: np.ndarray, points: np.ndarray, tolerance: float) -> bool:
    edges = corners[[1, 2, 0]] - corners
    turn = edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]
    if turn <= tolerance:
        return bool(turn >= -tolerance)  # cutting off a triangle with no area changes nothing
    offsets = points[:, None] - corners
    inside = (edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0] >= -tolerance).all(axis=1)
    return not (inside & offsets.any(axis=2).all(axis=1)).any()
