"""The published augmentation, batched, with separate random values per image.

It runs inside a captured CUDA graph: shapes never depend on values, nothing is read back from the device, and
constants are Python numbers, since a tensor of them would be a copy from the host.
"""

import math

import torch

from raypipe.web.resampling import TORCH_SLOPE, bicubic_taps, resample, side_of
from raypipe.web.settings import AugmentSettings

TRIES = 10
# What each column of the dice decides: areas, aspects, position, mirror, colour factors, lighting.
COLUMNS = (TRIES, TRIES, 2, 1, 3, 3)
VALUES = sum(COLUMNS)

GREY = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours on a 0-1 scale: a row per channel, a column per component.
EIGENVALUES = (0.2175, 0.0188, 0.0045)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))


def augment(
    pixels: torch.Tensor, shapes: torch.Tensor, dice: torch.Tensor, size: int, settings: AugmentSettings, compiled: bool
) -> torch.Tensor:
    """Packed pictures to float32 (N, size, size, 3) on the 0-255 scale, not clipped.

    `dice`, (N, VALUES) uniform values in [0, 1), is the only randomness. Crops are chosen in the square that
    each picture stands for.
    """
    side = side_of(pixels)
    with torch.autocast("cuda" if pixels.is_cuda else "cpu", enabled=False):
        areas, aspects, position, mirror, colour, lighting = dice.float().split(COLUMNS, dim=1)
        extent = _crop_extent(areas, aspects, side, settings)
        corner = (position * (side - extent + 1)).floor().minimum(side - extent)
        # A GPU would divide by a Python number through its rounded reciprocal, and could pass the picture's edge.
        near, far = (edge * shapes / torch.full_like(edge, side) for edge in (corner, corner + extent))
        backwards = torch.cat([torch.zeros_like(mirror).bool(), (mirror < 0.5) & settings.mirror], dim=1)
        taps = bicubic_taps(torch.where(backwards, far, near), torch.where(backwards, near, far), size, TORCH_SLOPE)

        # The recipe shuffles these three. Without clipping they commute, so one order stands for all.
        brightness, contrast, saturation = (1 + settings.colour * (2 * colour - 1))[..., None, None].unbind(1)
        identity = torch.eye(3, device=pixels.device)
        crops = resample(pixels, shapes, taps, saturation * identity + (1 - saturation) * _grey(identity), compiled)
        lines = crops.flatten(2)
        mean = _grey(lines.sum(dim=1).unflatten(1, (size, 3)).sum(dim=1))[:, None, None] / size**2
        offset = brightness * (1 - contrast) * mean + _lighting_shift(lighting, settings.lighting)[:, None]
        torch.addcmul(offset.repeat(1, 1, size), lines, brightness * contrast, out=lines)
    return crops


def _grey(colours: torch.Tensor) -> torch.Tensor:
    return GREY[0] * colours[:, 0] + GREY[1] * colours[:, 1] + GREY[2] * colours[:, 2]


def _crop_extent(areas: torch.Tensor, aspects: torch.Tensor, side: int, settings: AugmentSettings) -> torch.Tensor:
    """(N, 2) height and width of the first try that fits. The centre fallback of a square is all of it."""
    length = side * (settings.min_area + (1 - settings.min_area) * areas).sqrt()
    stretch = ((aspects - 0.5) * math.log(settings.max_aspect)).exp()
    tries = torch.stack([length / stretch, length * stretch], dim=2).round().clamp(min=1)
    fits = (tries <= side).all(dim=2, keepdim=True)
    first = fits & (fits.cumsum(dim=1) == 1)
    return torch.where(fits.any(dim=1), (tries * first).sum(dim=1), side)


def _lighting_shift(dice: torch.Tensor, deviation: float) -> torch.Tensor:
    """(N, 3) grey levels to add to each channel."""
    normal = math.sqrt(2) * (2 * dice - 1).clamp(-1 + 1e-6, 1 - 1e-6).erfinv()
    amounts = [255 * deviation * value * draw for value, draw in zip(EIGENVALUES, normal.unbind(1), strict=True)]
    return torch.stack([a * amounts[0] + b * amounts[1] + c * amounts[2] for a, b, c in EIGENVECTORS], dim=1)
