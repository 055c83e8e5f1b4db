"""Which samples a triangle covers, and how near it is at each. Shared by the CPU and CUDA kernels.

Each sample keeps the greatest inverse depth written to it, and that face's number + 1, or 0 if it is empty. Of
equally near faces the last wins. Sample rows are stored in bands, column by column, so that a pixel's samples
are neighbours and one vector holds a column of a band.
"""

from typing import Any

import numpy as np
from numpy import float32

from renderers import framing
from renderers.meshes.packed import FACES, VERTICES
from renderers.raster.jit import shared
from renderers.raster.lanes import HALF, ONE, TINY, ZERO, Point, as_float, as_int, ceil, clamp, pick, pick_point, take
from renderers.raster.shots import DEPTH_STEPS

Triangle = tuple[Any, ...]

NEAR = float32(framing.NEAR)
STEEPEST = float32(DEPTH_STEPS)
SLACK = float32(1 / 64)  # more than rounding moves a span's end
BAND = 16


@shared
def pixel_in_band(index: Any, band: Any, samples: Any) -> tuple[Any, Any]:
    """The column and row of the pixel whose samples are stored `index`th in a band."""
    log_rows = 4 - (samples >> 1)
    return index >> log_rows, (band << log_rows) + (index & (1 << log_rows) - 1)


@shared
def row_of(words: np.ndarray, section: int, row: Any, row_words: int) -> Any:
    """Where a row of a mesh's section starts."""
    return words[section] + row * row_words


@shared
def _vertex_at(words: np.ndarray, floats: np.ndarray, corner: Any) -> Point:
    at = row_of(words, VERTICES, take(words, corner), 3)
    return take(floats, at), take(floats, at + 1), take(floats, at + 2)


@shared
def corners_of(words: np.ndarray, floats: np.ndarray, face: Any) -> tuple[Point, Point, Point]:
    at = row_of(words, FACES, face, 3)
    return _vertex_at(words, floats, at), _vertex_at(words, floats, at + 1), _vertex_at(words, floats, at + 2)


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
def _on_screen(shot: Any, point: Point) -> Point:
    inverse = ONE / max(point[2], NEAR)
    return point[0] * inverse, point[1] * inverse, shot["depth_scale"] * inverse


@shared
def _ordered(a: Point, b: Point, axis: int) -> tuple[Point, Point]:
    swap = b[axis] < a[axis]
    return pick_point(swap, b, a), pick_point(swap, a, b)


@shared
def _sorted(a: Point, b: Point, c: Point, axis: int) -> tuple[Point, Point, Point]:
    a, b = _ordered(a, b, axis)
    b, c = _ordered(b, c, axis)
    a, b = _ordered(a, b, axis)
    return a, b, c


@shared
def _cut(near: Point, far: Point) -> Point:
    """`near`, or if that is behind the near plane, where the edge from `far` meets the plane."""
    t = (far[2] - NEAR) / max(far[2] - near[2], TINY)
    met = far[0] + t * (near[0] - far[0]), far[1] + t * (near[1] - far[1]), max(near[2], NEAR)
    return pick_point(near[2] < NEAR, met, near)


@shared
def visible_piece(shot: Any, corners: tuple[Point, Point, Point], piece: Any) -> tuple[Any, Point, Point, Point]:
    """Whether the near plane leaves a face a piece 0 or 1, and that piece's corners on screen."""
    a, b, c = project(shot, corners[0]), project(shot, corners[1]), project(shot, corners[2])
    seen = max(max(a[2], b[2]), c[2]) >= NEAR
    if shot["clipped"]:
        a, b, c = _sorted(a, b, c, 2)
        if piece:
            seen = (a[2] < NEAR) & (b[2] >= NEAR)
            a, c = _cut(a, b), _cut(a, c)
        else:
            a, b = _cut(a, c), _cut(b, c)
    return seen, _on_screen(shot, a), _on_screen(shot, b), _on_screen(shot, c)


@shared
def _first_sample(position: Any, count: Any) -> Any:
    """The first whole number at or after `position`, kept within 0 to `count`."""
    return as_int(ceil(clamp(position, ZERO, as_float(count))))


@shared
def rows_of(a: Point, b: Point, c: Point, size: Any, samples: Any) -> tuple[Any, Any]:
    """The sample rows `top` to `bottom` of a triangle; none if it slips between the columns of samples."""
    count, scale = size * samples, as_float(samples)
    top = _first_sample(min(min(a[1], b[1]), c[1]), count)
    bottom = _first_sample(max(max(a[1], b[1]), c[1]), count)
    left = _first_sample(min(min(a[0], b[0]), c[0]) * scale - (HALF + SLACK), count)
    right = _first_sample(max(max(a[0], b[0]), c[0]) * scale - (HALF - SLACK), count)
    return top, pick(left < right, bottom, top)


@shared
def set_up(a: Point, b: Point, c: Point) -> Triangle:
    """Edge and depth slopes of a triangle on screen.

    An edge is always walked from its upper end, so the triangles that share it leave no gap. Depth is
    measured from the long edge, which keeps it accurate on slivers.
    """
    a, b, c = _sorted(a, b, c, 1)
    height = max(c[1] - a[1], TINY)
    long, depth_down = (c[0] - a[0]) / height, (c[2] - a[2]) / height
    upper = (b[0] - a[0]) / max(b[1] - a[1], TINY)
    lower = (c[0] - b[0]) / max(c[1] - b[1], TINY)
    width = b[0] - a[0] - (b[1] - a[1]) * long
    depth_across = (b[2] - a[2] - (b[1] - a[1]) * depth_down) / pick(abs(width) > TINY, width, TINY)
    return a[0], a[1], a[2], b[0], b[1], long, upper, lower, depth_down, clamp(depth_across, -STEEPEST, STEEPEST)


@shared
def span(triangle: Triangle, row: Any, sample_x: Any, size: Any) -> tuple[Any, Any, Any, Any]:
    """The samples `start` to `stop` that a triangle covers on a row, the first one's depth, and what each adds."""
    x0, y0, z0, x1, y1, long, upper, lower, depth_down, depth_across = triangle
    y = as_float(row)
    on_long = x0 + (y - y0) * long - sample_x
    on_short = pick(y < y1, x0 + (y - y0) * upper, x1 + (y - y1) * lower) - sample_x
    start, stop = _first_sample(min(on_long, on_short), size), _first_sample(max(on_long, on_short), size)
    depth = z0 + (y - y0) * depth_down + (as_float(start) - on_long) * depth_across
    return start, stop, as_int(depth), as_int(depth_across)
