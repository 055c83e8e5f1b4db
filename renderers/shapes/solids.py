"""The few solids that every built-in shape is made of.

A solid is an array of triangle corners, (F, 3, 3), so `+` moves it and `*` stretches it. Packing welds the
corners, and the renderer is two-sided, so neither shared vertices nor winding are tracked here.
"""

import numpy as np
from numpy.typing import ArrayLike

Solid = np.ndarray
Span = tuple[float, float]
X, Y, Z = range(3)


def quads(grid: np.ndarray) -> np.ndarray:
    """Two triangles for each cell of a grid of points: (..., R, C, 3) to (..., R - 1, C - 1, 2, 3, 3)."""
    a, b, c, d = grid[..., :-1, :-1, :], grid[..., :-1, 1:, :], grid[..., 1:, 1:, :], grid[..., 1:, :-1, :]
    return np.concatenate([a, b, c, a, c, d], axis=-1).reshape(*a.shape[:-1], 2, 3, 3)


def sheet(grid: ArrayLike) -> Solid:
    """An open surface through a grid of points (..., R, C, 3)."""
    return quads(np.asarray(grid, float)).reshape(-1, 3, 3)


def loft(rings: ArrayLike, *, capped: bool = True) -> Solid:
    """A surface through closed rings (..., R, K, 3). A cap is a fan, so its ring should be convex."""
    grid = np.asarray(rings, float)
    ends = grid[..., [0, -1], :, :]
    wall = sheet(np.concatenate([grid, grid[..., :1, :]], axis=-2))
    if not capped:
        return wall
    fans = ends[..., [(0, k, k + 1) for k in range(1, grid.shape[-2] - 1)], :]
    return np.concatenate([wall, fans.reshape(-1, 3, 3)])


def points(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Coordinates that broadcast together, as points (..., 3)."""
    result = np.empty((*np.broadcast(x, y, z).shape, 3))
    result[..., X], result[..., Y], result[..., Z] = x, y, z
    return result


def extrusion(side_view: ArrayLike, x: Span) -> Solid:
    """A convex outline of (y, z) points, drawn out across the object."""
    y, z = np.transpose(side_view)
    return loft(points(np.array(x)[:, None], y, z))


_UNIT_CUBE = extrusion([(0, 0), (1, 0), (1, 1), (0, 1)], (0, 1))


def box(x: Span, y: Span, z: Span) -> Solid:
    return np.where(_UNIT_CUBE, (x[1], y[1], z[1]), (x[0], y[0], z[0])).astype(float)


def _unit_cushion() -> tuple[np.ndarray, np.ndarray]:
    """A sphere cut into octants: the corner of the box that each point belongs to, and its direction."""
    quarter = np.array([0, 30, 60, 90])
    around = np.radians(np.concatenate([quarter + 90 * k for k in range(4)]))
    up = np.radians(np.concatenate([quarter - 90, quarter]))[:, None]
    corner = points(np.repeat([1, 0, 0, 1], 4), np.repeat([1, 1, 0, 0], 4), np.repeat([0, 1], 4)[:, None])
    direction = points(np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up))
    return loft(corner), loft(direction.round(12))


_CUSHION_CORNER, _CUSHION_DIRECTION = _unit_cushion()


def cushion(x: Span, y: Span, z: Span, radius: float) -> Solid:
    """A box with rounded edges, of 188 triangles."""
    low, high = np.sort([x, y, z]).T
    radii = np.minimum(radius, 0.48 * (high - low))
    return np.where(_CUSHION_CORNER, high - radii, low + radii) + radii * _CUSHION_DIRECTION


def circle(sides: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines of a polygon that has a flat side, not a corner, at the start."""
    angle = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.cos(angle), np.sin(angle)


def lathe(profile: ArrayLike, axis: int = Z, sides: int = 16) -> Solid:
    """A profile of (radius, position along the axis) points, spun about an axis through the origin."""
    radius, along = np.transpose(profile)[..., None]
    cos, sin = circle(sides)
    return loft(np.roll(points(along, radius * cos, radius * sin), axis, axis=-1), capped=False)


def ellipsoid(centre: ArrayLike, radii: ArrayLike, sides: int = 12) -> Solid:
    angle = np.linspace(0, np.pi, sides // 2 + 1)
    profile = np.column_stack([np.sin(angle).round(12), np.cos(angle)])
    return lathe(profile, Y, sides) * np.asarray(radii) + np.asarray(centre)


def tube(paths: ArrayLike, radius: ArrayLike, sides: int = 6) -> Solid:
    """Tubes along one path (N, 3) or many (..., N, 3), with one radius or one for each of the N points."""
    path = np.asarray(paths, float)
    step = _unit(np.diff(path, axis=-2))
    padded = np.concatenate([step[..., :1, :], step, step[..., -1:, :]], axis=-2)
    tangent = _unit(padded[..., :-1, :] + padded[..., 1:, :])
    # One reference for a whole path keeps its rings from twisting; take the axis that it follows least.
    reference = np.eye(3)[np.abs(tangent).max(axis=-2, keepdims=True).argmin(axis=-1)]
    across = _unit(reference - tangent * (reference * tangent).sum(axis=-1, keepdims=True))
    cos, sin = circle(sides)
    ring = across[..., None, :] * cos[:, None] + np.cross(tangent, across)[..., None, :] * sin[:, None]
    return loft(path[..., None, :] + ring * np.reshape(radius, (-1, 1, 1)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt((vectors**2).sum(axis=-1, keepdims=True))


def arc(centre: ArrayLike, radius: float, start_deg: float, end_deg: float, count: int = 8) -> np.ndarray:
    """Points (count, 3) on a circle in the side view; 0 degrees is the front and 90 the top."""
    angle = np.radians(np.linspace(start_deg, end_deg, count))
    return np.asarray(centre) + radius * points(0, -np.cos(angle), np.sin(angle))


def turn(solid: Solid, axis: int, angle_deg: float, about: ArrayLike = (0, 0, 0)) -> Solid:
    """A right-handed rotation: about X, a positive angle tips the top towards the front."""
    source, target = (axis + 1) % 3, (axis + 2) % 3
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    matrix = np.eye(3)
    matrix[[source, source, target, target], [source, target, source, target]] = cos, sin, -sin, cos
    pivot = np.asarray(about)
    return ((solid.reshape(-1, 3) - pivot) @ matrix + pivot).reshape(solid.shape)


def repeat(solid: Solid, x: ArrayLike = 0, y: ArrayLike = 0, z: ArrayLike = 0) -> Solid:
    """A copy at each of the offsets, which broadcast together."""
    return (solid + points(x, y, z).reshape(-1, 1, 1, 3)).reshape(-1, 3, 3)


def radial(solid: Solid, axis: int, count: int, start_deg: float = 0) -> Solid:
    """Copies spread evenly about an axis through the origin."""
    return np.concatenate([turn(solid, axis, start_deg + 360 * k / count) for k in range(count)])


def mirror(solid: Solid) -> Solid:
    """The same part on the object's other side."""
    return solid[:, ::-1] * (-1, 1, 1)
