"""How the kernels see an activation: (images, height, width, channels), a row of channels per pixel.

It may be a slice of a wider buffer's channels. Widths and the slices' starts are multiples of 16.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

# Arguments that change with the batch or the image, and must not make Triton compile again.
SIZES = ("rows", "height", "width", "in_height", "in_width", "per_height", "per_width")


class Window(NamedTuple):
    size: tuple[int, ...] = (1, 1)
    stride: int = 1
    padding: tuple[int, ...] = (0, 0)

    def output(self, x: Tensor, channels: int) -> Tensor:
        images, height, width, _ = x.shape
        height = (height + 2 * self.padding[0] - self.size[0]) // self.stride + 1
        width = (width + 2 * self.padding[1] - self.size[1]) // self.stride + 1
        if min(height, width) < 1:
            raise RuntimeError(f"a {self.size} window does not fit on {tuple(x.shape[1:3])} pixels")
        return x.new_empty((images, height, width, channels))

    def gradient(self, gradient: Tensor, x: Tensor, weight: Tensor, *, of_weight: bool) -> Tensor:
        """torch's gradient of the weight or else of the input, in torch's layout."""
        options = [self.stride] * 2, self.padding, [1, 1], False, [0, 0], 1, [not of_weight, of_weight, False]
        return torch.ops.aten.convolution_backward(gradient, x, weight, None, *options)[of_weight]


def count(x: Tensor) -> int:
    images, height, width, _ = x.shape
    return images * height * width


def plane(x: Tensor) -> tuple[int, int, int, int]:
    """What `locate` needs: a GPU divides slowly, so it multiplies by these reciprocals."""
    _, height, width, _ = x.shape
    return height, width, (1 << 40) // height + 1, (1 << 40) // width + 1


def from_torch(x: Tensor) -> Tensor:
    """(N, C, H, W) to this layout. Flattening resets the strides of axes of length one."""
    x = x.permute(0, 2, 3, 1)
    return x.contiguous().view(-1).view(x.shape)


def to_torch(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


@triton.jit
def locate(row, height, width, per_height, per_width):
    """Image, y and x of pixels by their number."""
    line = ((row.to(tl.int64) * per_width) >> 40).to(tl.int32)
    image = ((line.to(tl.int64) * per_height) >> 40).to(tl.int32)
    return image, line - image * height, row - line * width


@triton.jit
def at(x, pitch, row, channel):
    return x + row.to(tl.int64)[:, None] * pitch + channel[None, :]


@triton.jit
def at_least(value, floor):
    """Unlike tl.maximum it keeps NaN, by which a diverged run is noticed."""
    return tl.where(value < floor, floor, value)


@triton.jit
def patch_of(channels, ROWS: tl.constexpr, LANES: tl.constexpr):
    """This program's pixels and channels. Neighbouring programs take neighbouring memory."""
    across = tl.cdiv(channels, LANES)
    program = tl.program_id(0)
    return program // across * ROWS + tl.arange(0, ROWS), program % across * LANES + tl.arange(0, LANES)


def patches(x: Tensor, values: int) -> tuple[tuple[int], int, int]:
    """The grid, ROWS and LANES that cover `x` with so many values to a program."""
    channels = x.shape[3]
    lanes = 32 if channels % 64 else 64
    rows = values // lanes
    return (-(-count(x) // rows) * -(-channels // lanes),), rows, lanes
