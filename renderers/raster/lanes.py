"""Operations that shared code applies to one value on a GPU, and to a vector of them on a CPU.

Here they are on one value; `vectors.py` extends them, and Python's operators, to vectors. Lanes cannot branch
apart, so shared code chooses with `pick`, and skips work only where it is wanted in no lane.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy import float32, int32, int64, uint32

from renderers.raster.jit import shared

Point = tuple[Any, Any, Any]

ZERO, HALF, ONE, TINY = float32(0), float32(0.5), float32(1), float32(1e-12)


def _on_scalars(function: Callable) -> Callable:
    def choose(*kinds: Any) -> Callable | None:
        return function if all(isinstance(kind, types.Number | types.Boolean | types.Array) for kind in kinds) else None

    overload(function, jit_options={"forceinline": True}, strict=False)(choose)
    return function


@_on_scalars
def pick(condition: Any, one: Any, other: Any) -> Any:
    return one if condition else other


@_on_scalars
def anywhere(condition: Any) -> Any:
    return condition


@_on_scalars
def take(array: np.ndarray, index: Any) -> Any:
    """The index is unsigned, which spares Numba its check for negative ones."""
    return array[uint32(index)]


@_on_scalars
def as_float(value: Any) -> Any:
    return float32(int32(value))


@_on_scalars
def as_int(value: Any) -> Any:
    """Towards zero, within 32 bits."""
    return int64(int32(value))


@_on_scalars
def bits_of(value: Any) -> Any:
    return float32(value).view(int32)


@_on_scalars
def ceil(value: Any) -> Any:
    return float32(math.ceil(value))


@_on_scalars
def sqrt(value: Any) -> Any:
    return float32(math.sqrt(value))


@shared
def clamp(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


@shared
def pick_point(condition: Any, one: Point, other: Point) -> Point:
    return pick(condition, one[0], other[0]), pick(condition, one[1], other[1]), pick(condition, one[2], other[2])
