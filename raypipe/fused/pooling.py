"""The network's 3x3 pools, and the patches of its first convolution."""
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from raypipe.fused.pixels import SIZES, Window, at, count, locate, patch_of, patches, plane

REDUCTION = Window((3, 3), 2)
VALUES = 1024


def max_pool(x: Tensor, out: Tensor, choices: Tensor | None = None, scale: Tensor | None = None) -> None:
    """Pick each window's largest, or the one that `scale` makes largest. `choices` gets its tap as a byte."""
    grid, rows, lanes = patches(out, VALUES)
    _max_pool[grid](
        x, x.stride(2), out, out.stride(2), choices, scale, count(out), x.shape[3], *x.shape[1:3], *plane(out),
        rows, lanes,
    )  # fmt: skip


@triton.jit(do_not_specialize=SIZES)
def _max_pool(
    x, x_pitch, out, out_pitch, choices, scale, rows, channels, in_height, in_width,
    height, width, per_height, per_width, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    row, channel = patch_of(channels, ROWS, LANES)
    inside = (row < rows)[:, None] & (channel < channels)[None, :]
    image, ys, xs = locate(row, height, width, per_height, per_width)
    corner = at(x, x_pitch, (image * in_height + 2 * ys) * in_width + 2 * xs, channel)
    sign = 1.0
    if scale is not None:
        sign = tl.where(tl.load(scale + channel, channel < channels) < 0, -1.0, 1.0)[None, :]
    best = tl.load(corner, inside).to(tl.float32) * sign
    choice = tl.zeros((ROWS, LANES), tl.int32)
    for tap in tl.static_range(1, 9):
        value = tl.load(corner + (tap // 3 * in_width + tap % 3) * x_pitch, inside).to(tl.float32) * sign
        choice = tl.where(value > best, tap, choice)
        best = tl.maximum(best, value, propagate_nan=tl.PropagateNan.ALL)
    tl.store(at(out, out_pitch, row, channel), best * sign, inside)
    if choices is not None:
        tl.store(at(choices, channels, row, channel), choice.to(tl.uint8), inside)


@triton.jit
def gather_pooled(gradient, pitch, choices, row, channel, inside, channels, height, width, per_height, per_width):
    """The gradient of a max-pool's input pixels, from the four windows at most that hold each."""
    image, ys, xs = locate(row, height, width, per_height, per_width)
    out_height, out_width = (height - 1) // 2, (width - 1) // 2
    total = tl.zeros(inside.shape, tl.float32)
    for back in tl.static_range(4):
        y, x = (ys >> 1) - back // 2, (xs >> 1) - back % 2
        down, right = ys - 2 * y, xs - 2 * x
        held = (down < 3) & (right < 3) & (y >= 0) & (x >= 0) & (y < out_height) & (x < out_width)
        window, wanted = (image * out_height + y) * out_width + x, inside & held[:, None]
        choice = tl.load(at(choices, channels, window, channel), wanted, 0)
        value = tl.load(at(gradient, pitch, window, channel), wanted, 0.0)
        total += tl.where(choice == (3 * down + right)[:, None], value.to(tl.float32), 0.0)
    return total


def max_pool_gradient(gradient: Tensor, choices: Tensor, out: Tensor, skip: Tensor | None) -> None:
    """`out` and `skip`, which is added, are dense."""
    grid, rows, lanes = patches(out, VALUES)
    _max_pool_gradient[grid](
        gradient, gradient.stride(2), choices, out, skip, count(out), out.shape[3], *plane(out), rows, lanes
    )


@triton.jit(do_not_specialize=SIZES)
def _max_pool_gradient(
    gradient, pitch, choices, out, skip, rows, channels, height, width, per_height, per_width,
    ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    row, channel = patch_of(channels, ROWS, LANES)
    inside = (row < rows)[:, None] & (channel < channels)[None, :]
    total = gather_pooled(
        gradient, pitch, choices, row, channel, inside, channels, height, width, per_height, per_width
    )
    if skip is not None:
        total += tl.load(at(skip, channels, row, channel), inside).to(tl.float32)
    tl.store(at(out, channels, row, channel), total, inside)


def average_pool(x: Tensor, *, backwards: bool = False) -> Tensor:
    """The mean of each pixel's neighbours inside the image, or that mean's gradient."""
    out = x.new_empty(x.shape)
    grid, rows, lanes = patches(out, VALUES)
    _average_pool[grid](x, x.stride(2), out, count(x), x.shape[3], *plane(x), backwards, rows, lanes)
    return out


@triton.jit(do_not_specialize=SIZES)
def _average_pool(
    x, pitch, out, rows, channels, height, width, per_height, per_width,
    BACKWARDS: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    row, channel = patch_of(channels, ROWS, LANES)
    inside = (row < rows)[:, None] & (channel < channels)[None, :]
    _, ys, xs = locate(row, height, width, per_height, per_width)
    centre = at(x, pitch, row, channel)
    total = tl.zeros((ROWS, LANES), tl.float32)
    for tap in tl.static_range(9):
        y, x_ = ys + (tap // 3 - 1), xs + (tap % 3 - 1)
        there = (y >= 0) & (y < height) & (x_ >= 0) & (x_ < width)
        value = tl.load(centre + ((tap // 3 - 1) * width + (tap % 3 - 1)) * pitch, inside & there[:, None], 0.0)
        if not BACKWARDS:
            y, x_ = ys, xs
        total += value.to(tl.float32) * (1.0 / (_neighbours(y, height) * _neighbours(x_, width)))[:, None]
    tl.store(at(out, channels, row, channel), total, inside)


@triton.jit
def _neighbours(position, size):
    return 1.0 + (position > 0).to(tl.float32) + (position < size - 1).to(tl.float32)


def unfold(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Dense RGB to each reducing window's 27 values, padded to 32: tensor cores cannot take three channels."""
    out = REDUCTION.output(images.new_empty((), dtype=dtype).expand(images.shape), 32)
    grid, rows, _ = patches(out, 2 * VALUES)
    _unfold[grid](images, out, count(out), *images.shape[1:3], *plane(out), rows)
    return out


@triton.jit(do_not_specialize=SIZES)
def _unfold(images, out, rows, in_height, in_width, height, width, per_height, per_width, ROWS: tl.constexpr):
    row, k = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, 32)
    image, ys, xs = locate(row, height, width, per_height, per_width)
    source = at(images, 3, (image * in_height + 2 * ys) * in_width + 2 * xs, k // 9 * 3 * in_width + k % 9)
    value = tl.load(source, (row < rows)[:, None] & (k < 27)[None, :], 0.0)
    tl.store(at(out, 32, row, k), value, (row < rows)[:, None])
