"""Boxes in photos to the network's square input. Boxes are pixel edges in the upright picture."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from renderers.errors import InputError
from renderers.images import read_rgb


def clamp_box(box: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """The part of (xmin, ymin, xmax, ymax) that lies in an image of (width, height); NaN is all of it."""
    width, height = image_size
    if np.isnan(box).all():
        return np.array([0.0, 0.0, width, height])
    clamped = np.clip(np.asarray(box, np.float64), 0, (width, height, width, height))
    if (clamped[:2] < clamped[2:]).all():
        return clamped
    inverted = not (box[0] < box[2] and box[1] < box[3])
    problem = "is empty or inverted" if inverted else f"lies outside the {width} x {height} image"
    raise InputError(
        f"the box {','.join(f'{edge:g}' for edge in box)} {problem}. "
        "Give its left, top, right and bottom edges in pixels from the top left corner."
    )


def refuse_fractions(box: np.ndarray) -> None:
    if (box >= 0).all() and (box <= 1).all() and box.any():
        raise InputError(f"the box {box.tolist()} looks like fractions. Give it in pixels.")


def crop(image: Image.Image, box: np.ndarray, size: int) -> np.ndarray:
    """The box of an RGB picture stretched to (size, size, 3) uint8, with no margin."""
    edges = clamp_box(box, image.size)
    left, top = np.floor(edges[:2]).astype(int).tolist()
    right, bottom = np.ceil(edges[2:]).astype(int).tolist()
    # Cutting first keeps the filter from reaching the pixels around the box.
    region = image.crop((left, top, right, bottom))
    within = tuple(edges - (left, top, left, top))
    return np.array(region.resize((size, size), Image.Resampling.BILINEAR, box=within))


def read_crops(images: Sequence[Path], boxes: np.ndarray, size: int) -> np.ndarray:
    """Crops (N, size, size, 3) uint8, in the order given. Each file is decoded once."""
    rows_of = defaultdict(list)
    for row, path in enumerate(images):
        rows_of[path].append(row)
    crops = np.empty((len(images), size, size, 3), np.uint8)
    for path, rows in rows_of.items():
        image = read_rgb(path)
        try:
            for row in rows:
                crops[row] = crop(image, boxes[row], size)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return crops
