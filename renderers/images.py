"""Image files to upright RGB pictures."""

import os
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from renderers import limits
from renderers.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"})
UNREADABLE = (OSError, ValueError, SyntaxError)  # what `open_image` and Pillow's decoders raise

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # it starts at half of the limit


def open_image(file: Path | BinaryIO) -> Image.Image:
    """Read the header alone, and refuse a picture that is too large to decode."""
    try:
        image = Image.open(file)
    except Image.DecompressionBombError as error:
        raise ValueError(too_many_pixels()) from error
    try:
        check_pixels(image)
    except ValueError:
        image.close()
        raise
    return image


def check_pixels(image: Image.Image) -> None:
    if image.width * image.height > limits.MAX_PIXELS:
        raise ValueError(too_many_pixels())


def too_many_pixels() -> str:
    return f"it is over the limit of {limits.MAX_PIXELS:,} pixels"


def read_rgb(path: Path) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF tag, 8-bit RGB, transparency over white."""
    try:
        with open_image(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return to_rgb(image)
    except UNREADABLE as error:
        raise InputError(f"{path}: cannot be read as an image ({error}). Replace or remove it.") from error


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB from any mode."""
    if image.mode.startswith("I"):  # Pillow clips 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def find_images(folder: Path) -> list[Path]:
    """Every image file under `folder`, sorted, leaving out hidden files and folders."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in IMAGE_SUFFIXES)


def expand_folders(paths: list[Path]) -> list[Path]:
    """Each folder replaced by its images."""
    groups = [find_images(path) if path.is_dir() else [path] for path in paths]
    for path, group in zip(paths, groups, strict=True):
        if not group:
            raise InputError(f"{path}: holds no images. Name image files, or a folder of them.")
    return [image for group in groups for image in group]
