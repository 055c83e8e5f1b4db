"""Carries labels from a file's stored pixels to the upright picture that its EXIF tag describes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from renderers.errors import InputError
from renderers.images import UNREADABLE, open_image

# EXIF orientation: a left-right mirror or none, then this many anticlockwise quarter turns.
_STEPS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


@dataclass(frozen=True)
class Orientation:
    """How an image's stored pixels become the picture that `read_rgb` returns."""

    upright_size: tuple[int, int]  # width, height
    mirrored: bool
    quarter_turns: int

    def upright_box(self, box: np.ndarray) -> np.ndarray:
        """Where a box of stored pixel edges lies in the upright picture."""
        width, height = self.upright_size[::-1] if self.quarter_turns % 2 else self.upright_size
        left, top, right, bottom = box
        if self.mirrored:
            left, right = width - right, width - left
        for _ in range(self.quarter_turns):
            left, top, right, bottom = top, width - right, bottom, width - left
            width, height = height, width
        return np.array([left, top, right, bottom], np.float64)

    def upright_angles(self, angles_deg: np.ndarray) -> np.ndarray:
        """The (azimuth, elevation, tilt) that the upright picture shows, not wrapped."""
        sign = -1 if self.mirrored else 1
        return angles_deg * (sign, 1, sign) + (0, 0, 90 * self.quarter_turns)


def read_orientation(path: Path) -> Orientation:
    """Reads only the file's header, so it is also the quick check that a file is an image."""
    try:
        with open_image(path) as image:
            # PNG's own getexif decodes every pixel in case a tag follows them.
            tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            mirrored, quarter_turns = _STEPS.get(tag, (False, 0))
            # Pillow reports a TIFF's size already turned.
            turned = quarter_turns % 2 and image.format != "TIFF"
            return Orientation(image.size[::-1] if turned else image.size, mirrored, quarter_turns)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Restore the image or correct its path.") from error
    except UNREADABLE as error:
        raise InputError(f"{path}: cannot be read as an image ({error}). Replace or remove it.") from error
