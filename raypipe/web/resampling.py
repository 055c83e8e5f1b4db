"""Bicubic crops of packed pictures, which lie at their own sizes at the start of each row of one array.

Squashing a picture to a square and resizing a crop of that are one resampling here, so readers need not resize.
It runs inside a captured CUDA graph: shapes never depend on values, and nothing is read back from the device.
"""

import math

import torch

from raypipe.fused import triton_works
from raypipe.web.packing import longest_side

# The bicubic kernel's slope at distance 1.
TORCH_SLOPE, PILLOW_SLOPE = -0.75, -0.5

Taps = tuple[torch.Tensor, torch.Tensor]  # four source lines for each output row and column, and their weights


def side_of(pixels: torch.Tensor) -> int:
    """Of the square that a packed picture stands for."""
    return math.isqrt(pixels.shape[1] // 3)


def bicubic_taps(start: torch.Tensor, end: torch.Tensor, size: int, slope: float) -> Taps:
    """Both (N, 2, size, 4), for boxes whose (N, 2) edges are in pixels, y first. A box may run backwards.

    A packed picture is too little larger than the output to need anti-aliasing.
    """
    start, end = start[..., None], end[..., None]
    source = start - 0.5 + (torch.arange(size, device=start.device) + 0.5) * ((end - start) / size)
    below = source.floor()
    past, short = source - below, below + 1 - source
    first, last = start.minimum(end).floor(), start.maximum(end).ceil() - 1
    lines = below[..., None] + torch.arange(-1, 3, device=start.device)
    inner = [((slope + 2) * distance - (slope + 3)) * distance**2 + 1 for distance in (past, short)]
    weights = [slope * past * short**2, *inner, slope * short * past**2]
    return lines.clamp(first[..., None], last[..., None]).int(), torch.stack(weights, dim=3)


def resample(pixels: torch.Tensor, shapes: torch.Tensor, taps: Taps, mix: torch.Tensor, compiled: bool) -> torch.Tensor:
    """float32 (N, size, size, 3), with each image's colours multiplied by its (3, 3) matrix in `mix`."""
    lines, weights = taps
    count, _, size, _ = lines.shape
    if not compiled or (pixels.is_cuda and not triton_works()):
        return _resample_plainly(pixels, shapes, lines, weights, mix)
    result = weights.new_empty((count, size, size, 3))
    arrays = [tensor.contiguous() for tensor in (pixels, 3 * shapes[:, 1], lines, weights, mix, result)]
    if pixels.is_cuda:
        from raypipe.web.resampling_cuda import resample_on_gpu

        resample_on_gpu(*arrays)
    else:
        from raypipe.web.resampling_cpu import resample_on_cpu

        resample_on_cpu(*(tensor.numpy() for tensor in arrays))
    return result


def _resample_plainly(
    pixels: torch.Tensor, shapes: torch.Tensor, lines: torch.Tensor, weights: torch.Tensor, mix: torch.Tensor
) -> torch.Tensor:
    count, device = len(pixels), pixels.device
    images, pictures = torch.arange(count, device=device)[:, None], pixels.view(count, -1, 3)
    starts = torch.arange(longest_side(side_of(pixels)), device=device).minimum(shapes[:, :1] - 1) * shapes[:, 1:]
    wide = weights.new_zeros((*starts.shape, lines.shape[2], 3))
    for tap in range(4):
        places = starts[..., None] + lines[:, 1, None, :, tap]
        wide.addcmul_(pictures[images[..., None], places], weights[:, 1, None, :, tap, None])
    result = weights.new_zeros((count, lines.shape[2], lines.shape[2], 3))
    for tap in range(4):
        result.addcmul_(wide[images, lines[:, 0, :, tap]], weights[:, 0, :, tap, None, None])
    red, green, blue = result.split(1, dim=3)
    columns = mix[:, None, None].unbind(4)
    return (red * columns[0]).addcmul_(green, columns[1]).addcmul_(blue, columns[2])


def squares(pixels: torch.Tensor, shapes: torch.Tensor, compiled: bool) -> torch.Tensor:
    """Each whole picture as float32 (N, side, side, 3) from 0 to 255, as Pillow would enlarge it."""
    taps = bicubic_taps(torch.zeros_like(shapes).float(), shapes.float(), side_of(pixels), PILLOW_SLOPE)
    unchanged = torch.eye(3, device=pixels.device).expand(len(pixels), 3, 3)
    return resample(pixels, shapes, taps, unchanged, compiled).clamp_(0, 255)
