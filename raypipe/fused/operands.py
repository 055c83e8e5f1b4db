"""Tiles of the matrices in a convolution, read through pointers or by the tensor memory accelerator (TMA)."""
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from raypipe.fused.pixels import SIZES, at

GEOMETRY = (*SIZES, "across", "stride", "top", "left", "direction")  # one kernel serves every window
OUTSIDE = tl.constexpr(-32768)  # a position that no image has


def operand(t: Tensor | None, tma: bool, *blocks: tuple[int, int]) -> tuple[Any, Any]:
    """A kernel's pair `t, t_`: a pointer and its pitch, or descriptors for a tile's main and extra part."""
    if t is None:
        return None, None
    if not tma:
        return t, t.stride(-2)
    shape, strides = [t.numel() // t.shape[-1], t.shape[-1]], [t.stride(-2), 1]
    main, *extra = (TensorDescriptor(t, shape, strides, list(block)) for block in blocks if all(block))
    return main, extra[0] if extra else None


@triton.jit
def read(t, t_, top, left, rows, columns, TMA: tl.constexpr, EXTRA: tl.constexpr, H: tl.constexpr, W: tl.constexpr):
    """Zero beyond the matrix."""
    if not TMA:
        row, column = top + tl.arange(0, H), left + tl.arange(0, W)
        value = tl.load(at(t, t_, row, column), (row < rows)[:, None] & (column < columns)[None, :], 0.0)
    elif EXTRA:
        value = t_.load([top, left])
    else:
        value = t.load([top, left])
    return value


@triton.jit
def taps(k, inputs, across):
    """The window's row and column, and the channel, along a weight's flattened axis. It divides by multiplying."""
    tap = (k // 16 * (65536 // (inputs // 16) + 1)) >> 16
    down = (tap * (65536 // across + 1)) >> 16
    return down, tap - down * across, k - tap * inputs


@triton.jit
def read_windows(corner, ys, xs, down, right, channel, pitch, height, width):
    """Pixels by taps, zero in the padding. The hints let it load 16 bytes at a time."""
    offset = tl.max_contiguous(tl.multiple_of((down * width + right) * pitch + channel, 16), 16)
    inside = _within(ys[:, None] + down[None, :], height) & _within(xs[:, None] + right[None, :], width)
    return tl.load(corner[:, None] + offset[None, :], tl.max_constancy(inside, (1, 16)), 0.0)


@triton.jit
def _within(position, size):
    return position.to(tl.uint32, bitcast=True) < size.to(tl.uint32, bitcast=True)
