"""Test-time views: 1, 10, or the 144 of Szegedy et al., "Going Deeper with Convolutions"."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from renderers.errors import InputError

SCALES_AT_224 = (256, 288, 320, 352)


def stored_side(size: int) -> int:
    """The side of the square that inputs of `size` are cropped from: the published 328 for 299."""
    return round(size * 328 / 299)


def scales(size: int) -> tuple[int, ...]:
    """The shorter sides for `many_crops`, in the proportions that were published for 224 px."""
    return tuple(round(scale * size / 224) for scale in SCALES_AT_224)


def centre_crops(squares: torch.Tensor, size: int, count: int) -> torch.Tensor:
    """(N, S, S, 3) to (N, count, size, size, 3): the centre, or four corners, the centre and their mirrors."""
    if count not in (1, 10):
        raise InputError(f"{count} crops cannot be taken from a square; choose 1 or 10.")
    views = _corners_and_centre(squares, size)
    return views[-1][:, None] if count == 1 else _with_mirrors(views)


def many_crops(image: torch.Tensor, size: int, scales: Sequence[int]) -> torch.Tensor:
    """uint8 (H, W, 3) to uint8 (36 per scale, size, size, 3), on the image's device.

    Each scale has three squares along the longer side. Each square gives four corners, its centre and the whole
    of it shrunk, then the mirrors of those six.
    """
    # The paper resizes first. Cutting first moves a square by under a pixel, and the length costs nothing.
    side = min(image.shape[:2])
    axis = int(image.shape[1] > side)
    spare = image.shape[axis] - side
    squares = torch.stack([image.narrow(axis, start, side) for start in (0, spare // 2, spare)])
    views = []
    for scale in scales:
        resized = _resize(squares, scale)
        views.append(_with_mirrors([*_corners_and_centre(resized, size), _resize(resized, size)]))
    return torch.cat(views).flatten(0, 1)


def _corners_and_centre(squares: torch.Tensor, size: int) -> list[torch.Tensor]:
    spare = squares.shape[1] - size
    if spare < 0:
        raise InputError(f"A crop of {size} px does not fit in {squares.shape[1]} px; use scales of {size} or more.")
    starts = ((0, 0), (0, spare), (spare, 0), (spare, spare), (spare // 2, spare // 2))
    return [squares[:, top : top + size, left : left + size] for top, left in starts]


def _with_mirrors(views: list[torch.Tensor]) -> torch.Tensor:
    stacked = torch.stack(views, dim=1)
    return torch.cat([stacked, stacked.flip(3)], dim=1)


def _resize(squares: torch.Tensor, side: int) -> torch.Tensor:
    planes = squares.permute(0, 3, 1, 2)
    if not planes.is_cpu:  # only the CPU kernel takes bytes
        planes = planes.float()
        if planes.shape[2] > 16 * side:  # CUDA keeps the filter in shared memory, which bounds its width
            planes = functional.adaptive_avg_pool2d(planes, 8 * side)
    planes = functional.interpolate(planes, (side, side), mode="bicubic", antialias=True)
    if planes.is_floating_point():
        planes = planes.round_().clamp_(0, 255).byte()
    return planes.permute(0, 2, 3, 1)
