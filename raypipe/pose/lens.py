"""Make training renders less perfect: occluders, blur, colour casts, haze and JPEG, on the trainer's device."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch.nn import functional

from raypipe.pose.settings import LensSettings
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.space import LEVELS

# Columns of an image's random numbers.
BLUR, COLOUR, OCCLUSION, OCCLUDER, JPEG = 0, slice(1, 7), 7, slice(8, 17), 17
VALUES = 18
LARGEST_OCCLUDER = 0.3  # its radius, as a share of the side
BLOCK = 8


def roll(seed: int, start: int, count: int, levels: Mapping[str, np.ndarray]) -> np.ndarray:
    """The `dice` of training samples `start` onward, within the levels of the factors that are steered."""
    widths = {Stream.LENS: OCCLUSION, Stream.DAMAGE: VALUES - OCCLUSION}
    dice = np.hstack([uniforms(seed, stream, start, count, width) for stream, width in widths.items()])
    for name, column in (("blur", BLUR), ("occlusion", OCCLUSION)):
        if name in levels:
            dice[:, column] = (levels[name] + dice[:, column]) / LEVELS
    return dice.astype(np.float32)


def degrade(images: torch.Tensor, dice: torch.Tensor, settings: LensSettings) -> torch.Tensor:
    """(N, size, size, 3) images, 0 to 255, changed by their rows of `dice` (N, VALUES; 0 to 1)."""
    if settings.occlusion:
        images = _occlude(images, _strength(dice[:, OCCLUSION], settings.occlusion), dice[:, OCCLUDER])
    if settings.blur or settings.colour:
        images = _tint(_blur(images, dice[:, BLUR], settings.blur), dice[:, COLOUR], settings.colour)
    if settings.jpeg:
        with torch.autocast(images.device.type, enabled=False):
            images = _compress(images.float(), _strength(dice[:, JPEG], settings.jpeg))
    return images


def _strength(dice: torch.Tensor, share: float) -> torch.Tensor:
    """(N, 1, 1, 1): 0 for most, and rising to 1 over the highest `share` of the dice."""
    return ((dice - 1) / share + 1).clamp(min=0)[:, None, None, None]


def _occlude(images: torch.Tensor, strength: torch.Tensor, dice: torch.Tensor) -> torch.Tensor:
    """A slanted box. Its texture is the image's own corner, enlarged, so that no sample depends on its batch."""
    size = images.shape[1]
    x, y, angle, aspect, plain, _ = dice[:, :6, None, None, None].unbind(1)
    places = torch.arange(size, device=images.device)
    across, down = (places[:, None] + 0.5) / size - x, (places[:, None, None] + 0.5) / size - y.sqrt()  # mostly low
    cos, sin, long = torch.cos(math.pi * angle), torch.sin(math.pi * angle), torch.exp(aspect)
    reach = torch.maximum((cos * across + sin * down).abs() / long, (cos * down - sin * across).abs() * long)
    texture = images[:, places // 4][:, :, places // 4]
    cover = texture * (1 - plain) + 255 * dice[:, None, None, 6:] * plain
    return torch.where(reach < LARGEST_OCCLUDER * strength.sqrt(), cover, images)


def _blur(images: torch.Tensor, dice: torch.Tensor, most: float) -> torch.Tensor:
    size = images.shape[1]
    # Mostly slight, and now and then as heavy as a small object blown up to the input's size.
    sigma = (most * size * dice**3).clamp(min=0.05)
    places = torch.arange(size, device=images.device)
    blur = (-0.5 * ((places - places[:, None]) / sigma[:, None, None]) ** 2).clamp(min=-30).softmax(dim=2)[:, None]
    return (blur @ images.permute(0, 3, 1, 2).float() @ blur.mT).permute(0, 2, 3, 1)


def _tint(images: torch.Tensor, dice: torch.Tensor, most: float) -> torch.Tensor:
    change = most * (2 * dice[:, None, None] - 1)
    gain = torch.exp(change[..., :1] + 0.3 * change[..., 1:4])
    haze = (0.8 * change[..., 4:5]).clamp(min=-0.1)
    return torch.addcmul(haze * 255 * dice[:, None, None, 5:], images, gain * (1 - haze)).clamp(0, 255).contiguous()


def _compress(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """Round the cosine terms of each block, more coarsely in fine detail and in colour, as JPEG does."""
    size = images.shape[1]
    red, green, blue = functional.pad(images.permute(0, 3, 1, 2), (0, -size % BLOCK) * 2, "replicate").unbind(1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    planes = torch.stack([luma, blue - luma, red - luma], dim=1)
    order = torch.arange(planes.shape[2], device=images.device)
    term, block = order % BLOCK, order // BLOCK
    basis = functional.normalize(torch.cos(math.pi / BLOCK * term[:, None] * (term + 0.5)) * (block[:, None] == block))
    in_colour = torch.arange(3, device=images.device)[:, None, None] > 0
    steps = (12 + 7 * (term[:, None] + term) * (1 + 3 * in_colour)) * (0.2 + 0.9 * strength)  # down to about quality 30
    luma, blue, red = (basis.T @ ((basis @ planes @ basis.T / steps).round() * steps) @ basis).unbind(1)
    rounded = torch.stack([luma + red, luma - (0.299 * red + 0.114 * blue) / 0.587, luma + blue], dim=3)
    return torch.where(strength > 0, rounded[:, :size, :size].clamp(0, 255), images)
