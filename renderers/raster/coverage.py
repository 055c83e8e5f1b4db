"""Which samples a triangle covers, and how near it is at each. Shared by the CPU and CUDA kernels.

Each sample keeps the largest key written to it: inverse depth in the high half, face + 1 in the low, and 0
if empty. Sample rows are stored in bands, column by column, so that a pixel's samples are neighbours and
one vector holds a column of a band.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, int64, uint32

from renderers import framing
from renderers.meshes.packed import FACES, VERTICES
from renderers.raster.jit import shared
from renderers.raster.shots import DEPTH_STEPS

Point = tuple[Any, Any, Any]
Triangle = tuple[Any, ...]

NEAR = float32(framing.NEAR)
ZERO, ONE, TINY = float32(0), float32(1), float32(1e-12)
STEEPEST = float32(DEPTH_STEPS)
BAND = 8


def key_count(size: int, samples: int) -> int:
    return -(-size * samples // BAND) * BAND * size


@shared
def key_at(row: Any, x: Any, size: Any) -> Any:
    return (row & -BAND) * size + x * BAND + (row & BAND - 1)


@shared
def row_of(words: np.ndarray, base: Any, section: int, row: Any, row_words: int) -> Any:
    """Where a row of a mesh's section starts. Unsigned parts spare Numba its check for negative indices."""
    return base + int64(uint32(words[base + section])) + int64(uint32(row)) * row_words


@shared
def vertex_at(words: np.ndarray, floats: np.ndarray, base: Any, vertex: Any) -> Point:
    at = row_of(words, base, VERTICES, vertex, 3)
    return floats[at], floats[at + 1], floats[at + 2]


@shared
def corners_of(words: np.ndarray, floats: np.ndarray, base: Any, face: Any) -> tuple[Point, Point, Point]:
    at = row_of(words, base, FACES, face, 3)
    return (
        vertex_at(words, floats, base, words[at]),
        vertex_at(words, floats, base, words[at + 1]),
        vertex_at(words, floats, base, words[at + 2]),
    )


@shared
def project(shot: Any, point: Point) -> Point:
    """Homogeneous image coordinates: x * w, y * w, w."""
    x, y, z = point
    m = shot["projection"]
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@shared
def on_screen(shot: Any, point: Point) -> Point:
    inverse = ONE / point[2]
    return point[0] * inverse, point[1] * inverse, shot["depth_scale"] * inverse


@shared
def _at_near_plane(inside: Point, outside: Point) -> Point:
    t = (inside[2] - NEAR) / (inside[2] - outside[2])
    return inside[0] + t * (outside[0] - inside[0]), inside[1] + t * (outside[1] - inside[1]), NEAR


@shared
def _clip(a: Point, b: Point, c: Point) -> tuple[int, Point, Point, Point, Point]:
    """Cut at the near plane. Returns 0, 1 or 2 triangles that fan out from the first of four points."""
    inside = int64(a[2] >= NEAR) + int64(b[2] >= NEAR) + int64(c[2] >= NEAR)
    if inside == 3:
        return 1, a, b, c, c
    if inside == 0:
        return 0, a, b, c, c
    if (a[2] >= NEAR) == (b[2] >= NEAR):  # bring the corner that is alone on its side to the front
        a, c = c, a
    elif (a[2] >= NEAR) == (c[2] >= NEAR):
        a, b = b, a
    if inside == 1:
        return 1, a, _at_near_plane(a, b), _at_near_plane(a, c), c
    return 2, b, c, _at_near_plane(c, a), _at_near_plane(b, a)


@shared
def visible_piece(shot: Any, p: Point, q: Point, r: Point, piece: int) -> tuple[Any, Point, Point, Point]:
    """Whether the near plane leaves a face a piece 0 or 1, and that piece's corners on screen."""
    pieces, a, b, c, d = _clip(project(shot, p), project(shot, q), project(shot, r))
    if piece >= pieces:
        return False, a, b, c
    if piece:
        b, c = c, d
    return True, on_screen(shot, a), on_screen(shot, b), on_screen(shot, c)


@shared
def _ordered(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b[1] < a[1] else (a, b)


@shared
def first_sample(position: Any, count: Any) -> Any:
    """The first whole number at or after `position`, kept within 0 to `count`."""
    return int32(math.ceil(min(max(position, ZERO), float32(count))))


@shared
def rows_of(a: Point, b: Point, c: Point, rows: Any) -> tuple[Any, Any]:
    return first_sample(min(a[1], b[1], c[1]), rows), first_sample(max(a[1], b[1], c[1]), rows)


@shared
def set_up(a: Point, b: Point, c: Point) -> Triangle:
    """Edge and depth slopes of a triangle on screen.

    An edge is always walked from its upper end, so the triangles that share it leave no gap. Depth is
    measured from the long edge, which keeps it accurate on slivers.
    """
    a, b = _ordered(a, b)
    b, c = _ordered(b, c)
    a, b = _ordered(a, b)
    per_row = ONE / max(c[1] - a[1], TINY)
    long, depth_down = (c[0] - a[0]) * per_row, (c[2] - a[2]) * per_row
    upper = (b[0] - a[0]) / max(b[1] - a[1], TINY)
    lower = (c[0] - b[0]) / max(c[1] - b[1], TINY)
    width = b[0] - a[0] - (b[1] - a[1]) * long
    depth_across = (b[2] - a[2] - (b[1] - a[1]) * depth_down) / (width if abs(width) > TINY else TINY)
    depth_across = min(max(depth_across, -STEEPEST), STEEPEST)
    return a[0], a[1], a[2], b[0], b[1], long, upper, lower, depth_down, depth_across


@shared
def span(triangle: Triangle, row: Any, sample_x: Any, size: Any) -> tuple[Any, Any, Any]:
    """The samples `start` to `stop` that a triangle covers on a row, and the first one's depth."""
    x0, y0, z0, x1, y1, long, upper, lower, depth_down, depth_across = triangle
    y = float32(row)
    on_long = x0 + (y - y0) * long - sample_x
    on_upper, on_lower = x0 + (y - y0) * upper - sample_x, x1 + (y - y1) * lower - sample_x
    on_short = on_upper if y < y1 else on_lower
    start, stop = first_sample(min(on_long, on_short), size), first_sample(max(on_long, on_short), size)
    return start, stop, z0 + (y - y0) * depth_down + (float32(start) - on_long) * depth_across


@shared
def depth_step(triangle: Triangle) -> Any:
    """What each sample along a span adds to the depth."""
    return int64(triangle[-1])


@shared
def key_of(depth: Any, face: Any) -> Any:
    return (int64(depth) << 32) + face + 1


@shared
def face_of(key: Any) -> Any:
    """-1 for an empty sample."""
    return int64(key & 0xFFFFFFFF) - 1
