"""The published augmentation, batched, with separate random values per image.

It runs inside a captured CUDA graph: shapes never depend on values, nothing is read back from the device, and
constants are Python numbers, since a tensor of them would be a copy from the host.
"""

import math

import torch
from torch.nn import functional

from raypipe.web.settings import AugmentSettings

TRIES = 10
# What each column of the dice decides: areas, aspects, position, mirror, colour factors, lighting.
COLUMNS = (TRIES, TRIES, 2, 1, 3, 3)
VALUES = sum(COLUMNS)

GREY = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours on a 0-1 scale: a row per channel, a column per component.
EIGENVALUES = (0.2175, 0.0188, 0.0045)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))

CUBIC = -0.75  # the bicubic kernel's slope at distance 1, as in torch and OpenCV
CACHED_VALUES = 2**17  # a CPU takes this much of a batch at a time, so that intermediates stay in its cache


def augment(images: torch.Tensor, dice: torch.Tensor, size: int, settings: AugmentSettings) -> torch.Tensor:
    """uint8 squares (N, S, S, 3) to float32 (N, size, size, 3) on the 0-255 scale, not clipped.

    `dice`, (N, VALUES) uniform values in [0, 1), is the only randomness.
    """
    count, side = images.shape[:2]
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        areas, aspects, position, mirror, colour, lighting = dice.float().split(COLUMNS, dim=1)
        extent = _crop_extent(areas, aspects, side, settings)
        start = (position * (side - extent + 1)).floor().minimum(side - extent)
        taps, weights = _bicubic_taps(start, extent, size, (mirror < 0.5) & settings.mirror)
        factors = 1 + settings.colour * (2 * colour - 1)
        shift = _lighting_shift(lighting, settings.lighting)

        result = dice.new_empty((count, size, size, 3), dtype=torch.float32)
        step = max(1, CACHED_VALUES // (3 * side**2) if images.is_cpu else count)
        for first in range(0, count, step):
            part = slice(first, first + step)
            rows = _resample(images[part].flatten(2).float(), taps[part, 0], weights[part, 0])  # (n, y, S * 3)
            columns = rows.mT.contiguous().view(-1, side, 3 * size)
            crops = _resample(columns, taps[part, 1], weights[part, 1]).view(-1, size, 3, size)  # (n, x, 3, y)
            _recolour(crops, factors[part], shift[part])
            result[part] = crops.permute(0, 3, 1, 2)
    return result


def _crop_extent(areas: torch.Tensor, aspects: torch.Tensor, side: int, settings: AugmentSettings) -> torch.Tensor:
    """(N, 2) height and width of the first try that fits. The centre fallback of a square is all of it."""
    length = side * (settings.min_area + (1 - settings.min_area) * areas).sqrt()
    stretch = ((aspects - 0.5) * math.log(settings.max_aspect)).exp()
    tries = torch.stack([length / stretch, length * stretch], dim=2).round().clamp(min=1)
    fits = (tries <= side).all(dim=2, keepdim=True)
    first = fits & (fits.cumsum(dim=1) == 1)
    return torch.where(fits.any(dim=1), (tries * first).sum(dim=1), side)


def _bicubic_taps(
    start: torch.Tensor, extent: torch.Tensor, size: int, mirrored: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The four source lines of each output row and column, and their weights: both (N, 2, size, 4).

    Stored squares are at most a tenth larger than the output, too little to need anti-aliasing.
    """
    centres = torch.arange(size, device=start.device) + 0.5
    backwards = torch.stack([torch.zeros_like(mirrored), mirrored], dim=1)
    extent = extent[..., None]
    source = torch.where(backwards, size - centres, centres) * (extent / size) - 0.5
    below = source.floor()
    past, short = source - below, below + 1 - source
    taps = [(below + offset).clamp(min=0).minimum(extent - 1) + start[..., None] for offset in (-1, 0, 1, 2)]
    inner = [((CUBIC + 2) * distance - (CUBIC + 3)) * distance**2 + 1 for distance in (past, short)]
    weights = [CUBIC * past * short**2, *inner, CUBIC * short * past**2]
    return torch.stack(taps, dim=3).long(), torch.stack(weights, dim=3)


def _resample(lines: torch.Tensor, taps: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """(N, S, K) to (N, size, K). A GPU is quick at the dense product; a CPU does better to skip its zeros."""
    count, side, length = lines.shape
    if not lines.is_cpu:
        return weights.new_zeros((*taps.shape[:2], side)).scatter_add_(2, taps, weights) @ lines
    bags = (taps + side * torch.arange(count)[:, None, None]).flatten(0, 1)
    sums = functional.embedding_bag(bags, lines.flatten(0, 1), mode="sum", per_sample_weights=weights.flatten(0, 1))
    return sums.view(count, -1, length)


def _lighting_shift(dice: torch.Tensor, deviation: float) -> torch.Tensor:
    """(N, 3) grey levels to add to each channel."""
    normal = math.sqrt(2) * (2 * dice - 1).clamp(-1 + 1e-6, 1 - 1e-6).erfinv()
    amounts = [255 * deviation * value * draw for value, draw in zip(EIGENVALUES, normal.unbind(1), strict=True)]
    return torch.stack([a * amounts[0] + b * amounts[1] + c * amounts[2] for a, b, c in EIGENVECTORS], dim=1)


def _recolour(crops: torch.Tensor, factors: torch.Tensor, shift: torch.Tensor) -> None:
    """Brightness, contrast, saturation and lighting of (N, x, 3, y), in place and as one affine map.

    The recipe shuffles the first three. Without clipping they commute, so this equals every order.
    """
    brightness, contrast, saturation = factors[:, :, None, None, None].unbind(1)
    red, green, blue = crops.split(1, dim=2)
    grey = (GREY[0] * red).add_(green, alpha=GREY[1]).add_(blue, alpha=GREY[2])
    offset = brightness * (1 - contrast) * grey.mean(dim=(1, 2, 3), keepdim=True) + shift[:, None, :, None]
    gain = brightness * contrast
    crops.mul_(gain * saturation).add_(grey.mul_(gain * (1 - saturation))).add_(offset)
