"""Pictures as the rasteriser reads them: power-of-two mip chains of 32-bit texels."""

import numpy as np
from PIL import Image

MAX_LOG_SIDE = 11


def log_sides(width: int, height: int) -> tuple[int, int]:
    """Of the powers of two at which a mesh's texture is stored."""
    log_width, log_height = (min(round(np.log2(side) + 0.25), MAX_LOG_SIDE) for side in (width, height))
    return log_width, log_height


def resized(image: Image.Image, log_width: int, log_height: int) -> Image.Image:
    return image.resize((1 << log_width, 1 << log_height), Image.Resampling.BICUBIC, reducing_gap=3)


def mip_chain(image: Image.Image, log_width: int, log_height: int) -> np.ndarray:
    """Texels (red in the low byte) of every level, largest first, halving until the shorter side is 1."""
    levels = [resized(image, log_width, log_height)]
    for _ in range(min(log_width, log_height)):
        levels.append(levels[-1].reduce(2))
    return np.concatenate([np.frombuffer(level.tobytes("raw", "RGBX"), "<i4") for level in levels])


def top_level(texels: np.ndarray, log_width: int, log_height: int) -> np.ndarray:
    """The largest level of the chain that starts at `texels[0]`, (H, W, 3) uint8."""
    width, height = 1 << log_width, 1 << log_height
    return texels[: width * height].view(np.uint8).reshape(height, width, 4)[..., :3]
