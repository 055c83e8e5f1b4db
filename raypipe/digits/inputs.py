"""MNIST from a folder or torchvision's download, or built-in digits, split for training, validation and test."""

import gzip
import hashlib
import logging
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from raypipe.digits.settings import DigitsSettings
from renderers.errors import InputError
from renderers.storage import cache_folder

log = logging.getLogger(__name__)

SIDE = 28
CLASSES = tuple("0123456789")
MAX_DIGITS = 2_000_000
VAL_ONE_IN = 12  # the last 5,000 of MNIST's 60,000


class Digits(NamedTuple):
    images: np.ndarray  # (N, 28, 28) uint8
    labels: np.ndarray  # (N,) int64


@dataclass(frozen=True)
class DigitsInputs:
    settings: DigitsSettings
    train: Digits
    val: Digits
    test: Digits

    @classmethod
    def open(cls, settings: DigitsSettings) -> "DigitsInputs":
        if not (settings.data or settings.download):
            log.info("No data was named: using built-in digits")
            return cls(settings, _typeset(300, 0), _typeset(100, 1), _typeset(100, 2))
        folder = settings.data or _download()
        (images, labels), test = _read_part(folder, "train"), _read_part(folder, "t10k")
        cut = len(labels) - math.ceil(len(labels) / VAL_ONE_IN)
        if len(np.unique(labels[:cut])) < len(CLASSES):
            raise InputError(f"{folder}: the training images lack one of the ten digits. Give the whole of MNIST.")
        return cls(settings, Digits(images[:cut], labels[:cut]), Digits(images[cut:], labels[cut:]), test)

    @property
    def classes(self) -> Sequence[str]:
        return CLASSES

    def digests(self) -> dict[str, str]:
        content = hashlib.sha256()
        for array in (*self.train, *self.val, *self.test):
            content.update(array.data)
        return {"data": content.hexdigest()[:24]}


def _download() -> Path:
    from filelock import FileLock
    from torchvision.datasets import MNIST

    folder = cache_folder("mnist")
    log.info(f"No data was named: using MNIST, which torchvision downloads once to {folder}")
    try:
        with FileLock(folder / ".lock"):  # the runs of a sweep start together
            return Path(MNIST(folder, download=True).raw_folder)
    except (RuntimeError, OSError) as error:
        raise InputError(
            f"MNIST could not be downloaded ({' '.join(str(error).split())[:200]}). "
            "Connect to the network, or name a folder that holds its four files with --data."
        ) from error


def _read_part(folder: Path, part: str) -> Digits:
    images, labels = _read_idx(folder, f"{part}-images", 3), _read_idx(folder, f"{part}-labels", 1)
    if images.shape != (len(labels), SIDE, SIDE) or not len(labels) or labels.max() >= len(CLASSES):
        raise InputError(f"{folder}: the {part} files do not hold 28 x 28 images with a digit each. Restore them.")
    return Digits(images, labels.astype(np.int64))


def _read_idx(folder: Path, name: str, axes: int) -> np.ndarray:
    patterns = (f"{within}{name}[-.]idx{axes}-ubyte{end}" for within in ("", "MNIST/raw/") for end in ("", ".gz"))
    file = next((file for pattern in patterns for file in folder.glob(pattern) if file.is_file()), None)
    if file is None:
        raise InputError(f"{folder} has no {name}-idx{axes}-ubyte or .gz of it. Name the folder with MNIST's files.")
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            if stream.read(4) != bytes([0, 0, 8, axes]):
                raise ValueError("its header is wrong")
            shape = np.frombuffer(stream.read(4 * axes), ">u4", axes).tolist()
            if math.prod(shape) > MAX_DIGITS * SIDE**2:
                raise ValueError(f"it is over the limit of {MAX_DIGITS:,} digits")
            return np.frombuffer(stream.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"{file}: cannot be read as an idx file ({error}). Restore it.") from error


def _typeset(count: int, seed: int) -> Digits:
    """Digits in Pillow's own font, of several sizes and slants."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % len(CLASSES)
    fonts = [ImageFont.load_default(size) for size in (20, 23, 26)]
    images = []
    for label in labels:
        image = Image.new("L", (SIDE, SIDE))
        font = fonts[rng.integers(len(fonts))]
        ImageDraw.Draw(image).text(tuple(rng.uniform(13, 15, 2)), CLASSES[label], 255, font, anchor="mm")
        images.append(image.rotate(rng.uniform(-10, 10), Image.Resampling.BILINEAR))
    return Digits(np.array(images), labels)
