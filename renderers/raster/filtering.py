"""Bilinear filtering in fixed point, three channels to a multiplication. Shared by the CPU and CUDA kernels.

Positions are in 256ths of a texel, counted from the centre of the first.
"""

from typing import Any

import numpy as np
from numpy import float32, int32, int64, uint64

from renderers.raster.coverage import ZERO, Point
from renderers.raster.jit import shared

SUBTEXELS = float32(256)
LANES = 0xFF00FF00FF  # red, blue and green, each with room for an 8-bit weight


@shared
def _spread(texel: Any) -> Any:
    return int64(texel) & 0xFF00FF | (int64(texel) & 0xFF00) << 24


@shared
def blend(one: Any, other: Any, position: Any) -> Any:
    return ((one << 8) + (other - one) * (position & 255) + 0x8000800080) >> 8 & LANES


@shared
def channels(lanes: Any) -> tuple[Any, Any, Any]:
    return lanes & 255, lanes >> 32, lanes >> 16 & 255


@shared
def colour_of(lanes: Any) -> Point:
    """Red, green and blue, 0 to 255."""
    red, green, blue = channels(lanes)
    return float32(red), float32(green), float32(blue)


@shared
def column(texels: np.ndarray, start: Any, log_width: Any, log_height: Any, texel_x: Any, y: Any) -> Any:
    """A column of the picture at `texels[start:]`, filtered in y. It repeats."""
    last = (1 << log_height) - 1
    top, bottom = start + ((y >> 8 & last) << log_width), start + (((y >> 8) + 1 & last) << log_width)
    return blend(_spread(texels[uint64(top + texel_x)]), _spread(texels[uint64(bottom + texel_x)]), y)


@shared
def bilinear(texels: np.ndarray, start: Any, log_width: Any, log_height: Any, x: Any, y: Any) -> Any:
    last = (1 << log_width) - 1
    left = column(texels, start, log_width, log_height, x >> 8 & last, y)
    right = column(texels, start, log_width, log_height, (x >> 8) + 1 & last, y)
    return blend(left, right, x)


@shared
def in_backdrop(shot: Any, axis: int, pixel: Any) -> Any:
    """Where a pixel's column (axis 0) or row (axis 1) lies in the view's background."""
    position = shot["window"][axis] + float32(pixel) * shot["window"][axis + 2]
    last = float32((1 << shot["backdrop_log_side"]) - 1)
    return int64(int32(min(max(position, ZERO), last) * SUBTEXELS))
