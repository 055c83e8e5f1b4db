"""Convolution as an implicit matrix product, with what follows it done before the result leaves the chip."""
# mypy: allow-untyped-defs, allow-incomplete-defs

import math

import triton
import triton.language as tl
from torch import Tensor

from raypipe.fused import tiles
from raypipe.fused.operands import GEOMETRY, OUTSIDE, operand, read, read_windows, taps
from raypipe.fused.pixels import Window, at, at_least, count, locate, plane

COPIES = tl.constexpr(16)  # of each per-channel sum, so that programs seldom add to the same address


def convolve(
    x: Tensor,
    weight: Tensor,
    window: Window,
    out: Tensor,
    *,
    backwards: bool = False,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    factor: float = 1.0,
    skip: Tensor | None = None,
    relu: bool = False,
    signs: Tensor | None = None,
    gate: Tensor | None = None,
    sums: Tensor | None = None,
) -> None:
    """out = (x * weight * scale + shift) * factor + skip. `relu` goes with a shift, and `factor` without sums.

    `weight` is (outputs, taps * inputs). `backwards` mirrors a window of stride one, for an input's gradient.
    `signs`, (outputs / 32, pixels) in int32, gets a bit for each positive result; as `gate` they zero the others.
    `sums`, (COPIES, 2, outputs) in float64, gains each channel's sum and, without a gate, its sum of squares.
    """
    rows, (outputs, depth), spatial = count(out), weight.shape, window.size != (1, 1)
    kind: tiles.Kind = "sums" if sums is not None else "plain" if shift is None else "folded"
    if skip is not None:
        kind = "gate" if gate is not None else "skip" if shift is None else "residual" if signs is None else "signs"
    tile = tiles.choose(kind, spatial, outputs, depth)
    assert tile
    tma, tma_out, direction = tile.tma >= tiles.OPERANDS, tile.tma == tiles.ALL, -1 if backwards else 1
    results = (tile.rows, tile.columns), (tile.rows, tile.extra)
    _convolve[(-(-rows // tile.rows) * -(-outputs // (tile.columns + tile.extra)),)](
        *operand(x, tma and not spatial, (tile.rows, tile.depth)),
        *operand(weight, tma, (tile.columns, tile.depth), (tile.extra, tile.depth)),
        *operand(out, tma_out, *results), *operand(skip, tma_out, *results),
        scale, shift, signs, gate, sums, factor, 0.0 if relu else -math.inf, rows, outputs, depth,
        x.shape[3], x.shape[1], x.shape[2], *plane(out),
        window.size[1], window.stride, direction * window.padding[0], direction * window.padding[1], direction,
        spatial, tma, tma_out, tile.rows, tile.columns, tile.extra, tile.depth,
        num_warps=tile.warps, num_stages=tile.stages, maxnreg=tile.registers,
    )  # fmt: skip


@triton.jit(do_not_specialize=GEOMETRY)
def _convolve(
    x, x_, weight, weight_, out, out_, skip, skip_,
    scale, shift, signs, gate, sums, factor, floor, rows, outputs, depth,
    inputs, in_height, in_width, height, width, per_height, per_width, across, stride, top, left, direction,
    SPATIAL: tl.constexpr, TMA: tl.constexpr, TMA_OUT: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, EXTRA: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    beside = tl.cdiv(outputs, COLUMNS + EXTRA)
    m, n = tl.program_id(0) // beside * ROWS, tl.program_id(0) % beside * (COLUMNS + EXTRA)
    if SPATIAL:
        row = m + tl.arange(0, ROWS)
        image, ys, xs = locate(row, height, width, per_height, per_width)
        ys, xs = ys * stride - top, xs * stride - left
        corner = x + ((image * in_height + ys) * in_width + xs).to(tl.int64) * x_
        ys = tl.where(row < rows, ys, OUTSIDE)
    main = tl.zeros((ROWS, COLUMNS), tl.float32)
    if EXTRA:
        extra = tl.zeros((ROWS, EXTRA), tl.float32)
    for step in range(tl.cdiv(depth, DEPTH)):
        start = step * DEPTH
        if SPATIAL:
            k = start + tl.arange(0, DEPTH)
            down, right, channel = taps(k, inputs, across)
            down = tl.where(k < depth, down * direction, OUTSIDE)
            a = read_windows(corner, ys, xs, down, right * direction, channel, x_, in_height, in_width)
        else:
            a = read(x, x_, m, start, rows, depth, TMA, False, ROWS, DEPTH)
        main = tl.dot(a, read(weight, weight_, n, start, outputs, depth, TMA, False, COLUMNS, DEPTH).T, main)
        if EXTRA:
            b = read(weight, weight_, n + COLUMNS, start, outputs, depth, TMA, True, EXTRA, DEPTH)
            extra = tl.dot(a, b.T, extra)
    _finish(
        main, m, n, out, out_, skip, skip_,
        scale, shift, signs, gate, sums, factor, floor, rows, outputs, TMA_OUT, False,
    )  # fmt: skip
    if EXTRA:
        _finish(
            extra, m, n + COLUMNS, out, out_, skip, skip_,
            scale, shift, signs, gate, sums, factor, floor, rows, outputs, TMA_OUT, True,
        )  # fmt: skip


@triton.jit
def _finish(
    value, m, n, out, out_, skip, skip_,
    scale, shift, signs, gate, sums, factor, floor, rows, outputs, TMA: tl.constexpr, EXTRA: tl.constexpr,
):  # fmt: skip
    ROWS: tl.constexpr = value.shape[0]
    COLUMNS: tl.constexpr = value.shape[1]
    row, lane = m + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    column, bit = n + lane, (1 << lane % 32)[None, :]
    if gate is not None:
        words = tl.zeros((ROWS, COLUMNS), tl.int32)
        for index in tl.static_range(COLUMNS // 32):
            line = gate + (n // 32 + index).to(tl.int64) * rows
            word = tl.load(line + row, (row < rows) & (n + 32 * index < outputs), 0)
            words = tl.where((lane // 32 == index)[None, :], word[:, None], words)
    if scale is not None:
        value *= tl.load(scale + column, column < outputs)[None, :]
    if shift is not None:
        value += tl.load(shift + column, column < outputs)[None, :]
    if sums is None:
        value *= factor
    if skip is not None:
        value += read(skip, skip_, m, n, rows, outputs, TMA, EXTRA, ROWS, COLUMNS).to(tl.float32)
    if shift is not None:
        value = at_least(value, floor)
    if gate is not None:
        value = tl.where(words & bit != 0, value, 0.0)
    if signs is not None:
        packed = tl.sum(tl.where(value > 0, bit, 0).reshape(ROWS, COLUMNS // 32, 32), 2)
        group = n // 32 + tl.arange(0, COLUMNS // 32)
        tl.store(at(signs, rows, group, row), packed.T, (group < outputs // 32)[:, None] & (row < rows)[None, :])
    if TMA:
        value = value.to(out.dtype)
        if EXTRA:
            out_.store([m, n], value)
        else:
            out.store([m, n], value)
    else:
        value, target = value.to(out.dtype.element_ty), at(out, out_, row, column)
        tl.store(target, value, (row < rows)[:, None] & (column < outputs)[None, :])
        if sums is not None:
            # This loads nothing. It keeps the sums in the store's layout, where they take a third of the shuffles.
            value = tl.load(target, (row < 0)[:, None] & (column < outputs)[None, :], value)
    if sums is not None:
        # A bfloat16's square is exact in float32, and so is a tile's sum of like ones: the variance cannot cancel.
        value = value.to(tl.float32)
        total = sums + m // ROWS % COPIES * 2 * outputs + column
        tl.atomic_add(total, tl.sum(value, 0).to(tl.float64), column < outputs, sem="relaxed")
        if gate is None:
            tl.atomic_add(total + outputs, tl.sum(value * value, 0).to(tl.float64), column < outputs, sem="relaxed")
