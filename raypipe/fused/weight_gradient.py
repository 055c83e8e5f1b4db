"""The gradient of a convolution's weight: programs share the pixels out, and add up in float32."""
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl
from torch import Tensor

from raypipe.fused import tiles
from raypipe.fused.operands import GEOMETRY, OUTSIDE, operand, read, read_windows, taps
from raypipe.fused.pixels import Window, count, from_torch, locate, plane, to_torch


def add_weight_gradient(x: Tensor, gradient: Tensor, window: Window, out: Tensor, factor: float = 1.0) -> None:
    """Add to `out`, (outputs, taps * inputs), given the gradient of the convolution's result."""
    rows, (outputs, depth), spatial = count(gradient), out.shape, window.size != (1, 1)
    tile = tiles.choose("weights", spatial, outputs, depth)
    if tile is None:
        out.add_(_by_torch(x, gradient, window).view_as(out), alpha=factor)
        return
    blocks, tma = -(-depth // tile.depth) * -(-outputs // (tile.columns + tile.extra)), tile.tma >= tiles.OPERANDS
    share = -(-rows // (max(1, tile.programs // blocks) * tile.rows)) * tile.rows
    _weight_gradient[blocks, -(-rows // share)](
        *operand(x, tma and not spatial, (tile.rows, tile.depth)),
        *operand(gradient, tma, (tile.rows, tile.columns), (tile.rows, tile.extra)),
        out, factor, rows, share, outputs, depth, x.shape[3], x.shape[1], x.shape[2], *plane(gradient),
        window.size[1], window.stride, *window.padding,
        spatial, tma, tile.rows, tile.columns, tile.extra, tile.depth,
        num_warps=tile.warps, num_stages=tile.stages,
    )  # fmt: skip


def _by_torch(x: Tensor, gradient: Tensor, window: Window) -> Tensor:
    if window.size == (1, 1):
        return gradient.flatten(0, 2).T @ x.flatten(0, 2)
    like = to_torch(x.new_empty((gradient.shape[3], *window.size, x.shape[3])))
    return from_torch(window.gradient(to_torch(gradient), to_torch(x), like, of_weight=True))


@triton.jit(do_not_specialize=GEOMETRY)
def _weight_gradient(
    x, x_, gradient, gradient_, out, factor, rows, share, outputs, depth,
    inputs, in_height, in_width, height, width, per_height, per_width, across, stride, top, left,
    SPATIAL: tl.constexpr, TMA: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, EXTRA: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    beside = tl.cdiv(outputs, COLUMNS + EXTRA)
    start, n = tl.program_id(0) // beside * DEPTH, tl.program_id(0) % beside * (COLUMNS + EXTRA)
    k = start + tl.arange(0, DEPTH)
    if SPATIAL:
        down, right, channel = taps(k, inputs, across)
        down, right = tl.where(k < depth, down - top, OUTSIDE), right - left
    main = tl.zeros((DEPTH, COLUMNS), tl.float32)
    if EXTRA:
        extra = tl.zeros((DEPTH, EXTRA), tl.float32)
    first = tl.program_id(1) * share
    for step in range(tl.cdiv(tl.minimum(share, rows - first), ROWS)):
        m = first + step * ROWS
        if SPATIAL:
            row = m + tl.arange(0, ROWS)
            image, ys, xs = locate(row, height, width, per_height, per_width)
            ys, xs = ys * stride, xs * stride
            corner = x + ((image * in_height + ys) * in_width + xs).to(tl.int64) * x_
            ys = tl.where(row < rows, ys, OUTSIDE)
            a = read_windows(corner, ys, xs, down, right, channel, x_, in_height, in_width)
        else:
            a = read(x, x_, m, start, rows, depth, TMA, False, ROWS, DEPTH)
        main = tl.dot(a.T, read(gradient, gradient_, m, n, rows, outputs, TMA, False, ROWS, COLUMNS), main)
        if EXTRA:
            b = read(gradient, gradient_, m, n + COLUMNS, rows, outputs, TMA, True, ROWS, EXTRA)
            extra = tl.dot(a.T, b, extra)
    _add(out, main * factor, k, n, depth, outputs)
    if EXTRA:
        _add(out, extra * factor, k, n + COLUMNS, depth, outputs)


@triton.jit
def _add(out, value, k, n, depth, outputs):
    column = n + tl.arange(0, value.shape[1])
    inside = (k < depth)[:, None] & (column < outputs)[None, :]
    tl.atomic_add(out + k[:, None] + column[None, :] * depth, value, inside, sem="relaxed")
