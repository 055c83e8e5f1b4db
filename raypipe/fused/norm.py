"""Batch norm with its ReLU, in training. A layer's `table` is (4, channels): scale, shift, mean, 1 / deviation."""
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from raypipe.fused.convolution import COPIES
from raypipe.fused.pixels import SIZES, at, at_least, count, patch_of, patches, plane
from raypipe.fused.pooling import gather_pooled

VALUES = 4096  # to a program; half as many where each takes more registers
PROGRAMS = 528  # that sum a layer's gradient: four to a multiprocessor


def tabulate(sums: Tensor, rows: int, eps: float, norms: Tensor) -> Tensor:
    """From a convolution's sums. `norms` holds weight and bias, then gets the mean and the unbiased variance."""
    if rows < 2:
        raise ValueError("batch norm needs more than one value per channel when training")
    channels = norms.shape[1]
    table = norms.new_empty((4, channels))
    _tabulate[(channels // 16,)](sums, norms, norms.stride(0), table, rows, channels, eps, num_warps=1)
    return table


@triton.jit(do_not_specialize=SIZES)
def _tabulate(sums, norms, pitch, table, rows, channels, eps):
    channel = tl.program_id(0) * 16 + tl.arange(0, 16)
    copies = at(sums, 2 * channels, tl.arange(0, COPIES), channel)
    weight, bias = tl.load(norms + channel), tl.load(norms + pitch + channel)
    exact_mean = tl.sum(tl.load(copies), 0) / rows
    variance = at_least((tl.sum(tl.load(copies + channels), 0) / rows - exact_mean * exact_mean).to(tl.float32), 0.0)
    mean, inverse = exact_mean.to(tl.float32), tl.rsqrt(variance + eps)
    tl.store(table + channel, weight * inverse)
    tl.store(table + channels + channel, bias - mean * weight * inverse)
    tl.store(table + 2 * channels + channel, mean)
    tl.store(table + 3 * channels + channel, inverse)
    tl.store(norms + 2 * pitch + channel, mean)
    tl.store(norms + 3 * pitch + channel, variance * rows / (rows - 1))


@triton.jit
def _line(table, line, channel, channels):
    return tl.load(table + line * channels + channel, channel < channels, 0.0)[None, :]


def normalise(raw: Tensor, table: Tensor, out: Tensor) -> None:
    """`raw`, a convolution's result, is dense here and below."""
    grid, rows, lanes = patches(raw, VALUES)
    _normalise[grid](raw, table, out, out.stride(2), count(raw), raw.shape[3], rows, lanes)


@triton.jit(do_not_specialize=SIZES)
def _normalise(raw, table, out, pitch, rows, channels, ROWS: tl.constexpr, LANES: tl.constexpr):
    row, channel = patch_of(channels, ROWS, LANES)
    inside = (row < rows)[:, None] & (channel < channels)[None, :]
    value = tl.load(at(raw, channels, row, channel), inside).to(tl.float32)
    value = value * _line(table, 0, channel, channels) + _line(table, 1, channel, channels)
    tl.store(at(out, pitch, row, channel), at_least(value, 0.0), inside)


def add_norm_gradients(gradient: Tensor, raw: Tensor, table: Tensor, totals: Tensor) -> None:
    """Add the weight's and the bias's gradient to `totals`, (2, channels) in float64."""
    (programs,), rows, lanes = patches(raw, VALUES // 2)
    across = -(-raw.shape[3] // lanes)
    _norm_gradients[(min(programs, PROGRAMS // across * across),)](
        gradient, gradient.stride(2), raw, table, totals, totals.stride(0), count(raw), raw.shape[3], rows, lanes
    )


@triton.jit(do_not_specialize=SIZES)
def _norm_gradients(
    gradient, pitch, raw, table, totals, totals_pitch, rows, channels, ROWS: tl.constexpr, LANES: tl.constexpr
):
    first, channel = patch_of(channels, ROWS, LANES)
    scale, shift = _line(table, 0, channel, channels), _line(table, 1, channel, channels)
    mean = _line(table, 2, channel, channels)
    of_weight, of_bias = tl.zeros((ROWS, LANES), tl.float32), tl.zeros((ROWS, LANES), tl.float32)
    leap = tl.num_programs(0) // tl.cdiv(channels, LANES) * ROWS
    for step in tl.range(tl.cdiv(rows, leap), num_stages=3):
        row = first + step * leap
        inside = (row < rows)[:, None] & (channel < channels)[None, :]
        value = tl.load(at(raw, channels, row, channel), inside, 0.0).to(tl.float32)
        passed = tl.load(at(gradient, pitch, row, channel), inside, 0.0).to(tl.float32)
        passed = tl.where(value * scale + shift > 0, passed, 0.0)
        of_weight += passed * (value - mean)
        of_bias += passed
    real = channel < channels
    weight = tl.sum(of_weight, 0) * tl.load(table + 3 * channels + channel, real)
    tl.atomic_add(totals + channel, weight.to(tl.float64), real, sem="relaxed")
    tl.atomic_add(totals + totals_pitch + channel, tl.sum(of_bias, 0).to(tl.float64), real, sem="relaxed")


def raw_gradient(gradient: Tensor, raw: Tensor, table: Tensor, totals: Tensor, choices: Tensor | None) -> Tensor:
    """With `choices`, the gradient is that of a max-pool after the ReLU."""
    out = torch.empty_like(raw)
    grid, rows, lanes = patches(raw, VALUES if choices is None else VALUES // 2)
    _raw_gradient[grid](
        gradient, gradient.stride(2), choices, raw, table, totals, totals.stride(0), out, 1 / count(raw),
        count(raw), raw.shape[3], *plane(raw), rows, lanes,
    )  # fmt: skip
    return out


@triton.jit(do_not_specialize=SIZES)
def _raw_gradient(
    gradient, pitch, choices, raw, table, totals, totals_pitch, out, share,
    rows, channels, height, width, per_height, per_width, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    row, channel = patch_of(channels, ROWS, LANES)
    inside = (row < rows)[:, None] & (channel < channels)[None, :]
    value = tl.load(at(raw, channels, row, channel), inside).to(tl.float32)
    if choices is None:
        passed = tl.load(at(gradient, pitch, row, channel), inside).to(tl.float32)
    else:
        passed = gather_pooled(
            gradient, pitch, choices, row, channel, inside, channels, height, width, per_height, per_width
        )
    scale = _line(table, 0, channel, channels)
    slope = _line(totals, 0, channel, channels).to(tl.float32) * share * _line(table, 3, channel, channels)
    level = _line(totals + totals_pitch, 0, channel, channels).to(tl.float32) * share
    passed = tl.where(value * scale + _line(table, 1, channel, channels) > 0, passed, 0.0)
    centred = value - _line(table, 2, channel, channels)
    tl.store(at(out, channels, row, channel), scale * (passed - level - centred * slope), inside)
