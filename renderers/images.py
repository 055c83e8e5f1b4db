"""Image files to upright RGB pictures."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from renderers.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"})


def read_rgb(path: Path) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF tag, 8-bit RGB, transparency over white."""
    try:
        with Image.open(path) as image:
            return to_rgb(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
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
