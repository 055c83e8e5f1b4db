"""Bilinear filtering in fixed point, red and blue in one multiplication. Shared by the CPU and CUDA kernels.

Positions are in 256ths of a texel, counted from the centre of the first. Colours have red in the low byte.
"""

from typing import Any

import numpy as np
from numpy import float32

from renderers.raster.jit import shared
from renderers.raster.lanes import ZERO, Point, as_float, as_int, clamp, take

SUBTEXELS = float32(256)
EVEN_BYTES = np.int64(0xFF00FF)  # each with room for an 8-bit weight


@shared
def channels(colour: Any) -> Point:
    """Red, green and blue, 0 to 255."""
    return as_float(colour & 255), as_float(colour >> 8 & 255), as_float(colour >> 16 & 255)


@shared
def _blend(one: Any, other: Any, position: Any) -> Any:
    return ((one << 8) + (other - one) * (position & 255) + 0x800080) >> 8 & EVEN_BYTES


@shared
def _blend_four(a: Any, b: Any, c: Any, d: Any, x: Any, y: Any) -> Any:
    return _blend(_blend(a & EVEN_BYTES, b & EVEN_BYTES, x), _blend(c & EVEN_BYTES, d & EVEN_BYTES, x), y)


@shared
def bilinear(texels: np.ndarray, start: Any, log_width: Any, log_height: Any, x: Any, y: Any) -> Any:
    """A colour from the picture at `texels[start:]`, which repeats."""
    last_x, last_y = (1 << log_width) - 1, (1 << log_height) - 1
    left, right = x >> 8 & last_x, (x >> 8) + 1 & last_x
    top, bottom = start + ((y >> 8 & last_y) << log_width), start + (((y >> 8) + 1 & last_y) << log_width)
    a, b = take(texels, top + left), take(texels, top + right)
    c, d = take(texels, bottom + left), take(texels, bottom + right)
    return _blend_four(a, b, c, d, x, y) | (_blend_four(a >> 8, b >> 8, c >> 8, d >> 8, x, y) & 255) << 8


@shared
def in_backdrop(shot: Any, axis: int, pixel: Any) -> Any:
    """Where a pixel's column (axis 0) or row (axis 1) lies in the view's background."""
    position = shot["window"][axis] + as_float(pixel) * shot["window"][axis + 2]
    return as_int(clamp(position, ZERO, as_float((1 << shot["backdrop_log_side"]) - 1)) * SUBTEXELS)


@shared
def backdrop(shot: Any, pictures: np.ndarray, x: Any, y: Any) -> Any:
    log_side = shot["backdrop_log_side"]
    return bilinear(pictures, shot["backdrop"], log_side, log_side, in_backdrop(shot, 0, x), in_backdrop(shot, 1, y))
