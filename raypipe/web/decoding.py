"""A list's rows as pixels. A broken file is reported under its own row, and nothing takes its place."""

import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from raypipe.web.lists import ImageList
from raypipe.web.packing import packed_size
from renderers.errors import InputError
from renderers.images import open_image, to_rgb

MAX_ASPECT = 4
READ_ROWS = 32  # encoded images held at once
# Pillow first shrinks by whole factors down to this many times the target, which looks like plain bicubic.
REDUCING_GAP = 3.0
CHANGED = "has changed since the run began."  # ends the problem of an image whose checksum is another

_THUMBNAIL = 32
_FREQUENCIES = 10
# Whole numbers, so that every machine rounds alike.
_COSINES = np.rint(
    256 * np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_THUMBNAIL) + 0.5) / _THUMBNAIL)
).astype(np.int64)
_GREY_LEVEL = 3 * 256**2 * _THUMBNAIL**2 // 4  # the coefficient of a wave that is one grey level high


def decode(data: bytes, shorter: int | None = None) -> Image.Image:
    """The upright RGB picture. A JPEG may come at a half, quarter or eighth that keeps its sides >= `shorter`."""
    try:
        image = open_image(io.BytesIO(data))
        if shorter:
            image.draft(None, (shorter, shorter))
        image.load()
        with suppress(Exception):  # Malformed EXIF data does not spoil the pixels.
            ImageOps.exif_transpose(image, in_place=True)
        return image if image.mode == "RGB" and not image.has_transparency_data else to_rgb(image)
    except Exception as error:  # Pillow's plugins raise a dozen kinds of error on damaged files.
        reason = "not a known format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"cannot be read as an image ({reason}). Replace or remove it.") from error


def read_packed(
    images: ImageList, rows: np.ndarray, side: int, fit: Literal["squash", "centre"]
) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """Each whole picture or its central square, and the broken ones, whose positions in `rows` map to the reasons.

    A picture starts its row of (n, side * side * 3) uint8, and has its height and width in (n, 2) int32.
    A broken one is a black pixel.
    """
    pixels, shapes = np.zeros((len(rows), side * side * 3), np.uint8), np.ones((len(rows), 2), np.int32)
    broken = {}
    for position, picture in enumerate(_pictures(images, rows, side)):
        if isinstance(picture, str):
            broken[position] = picture
        else:
            part = _middle(picture, 1) if fit == "centre" else picture.size
            packed = _resize(picture, packed_size(*part, side), part)
            pixels[position, : packed.size], shapes[position] = packed.ravel(), packed.shape[:2]
    return pixels, shapes, broken


def read_whole(images: ImageList, rows: np.ndarray, shorter: int) -> list[np.ndarray | str]:
    """Each picture as (height, width, 3) uint8 with a shorter side of at most `shorter`, or why it is broken.

    A picture more than `MAX_ASPECT` times as long as wide is cut to its middle.
    """

    def shrink(picture: Image.Image) -> np.ndarray:
        width, height = _middle(picture, MAX_ASPECT)
        scale = min(shorter / min(width, height), 1)
        return np.array(_resize(picture, (round(width * scale), round(height * scale)), (width, height)))

    return [picture if isinstance(picture, str) else shrink(picture) for picture in _pictures(images, rows, shorter)]


def fingerprints(images: ImageList, rows: np.ndarray) -> tuple[np.ndarray, dict[int, str], np.ndarray]:
    """(n,) uint64 that copies of one image share, the broken images as in `read_packed`, and (n,) uint32 checksums.

    Equal pixels always share a value, and re-saved or resized copies usually do. A broken image shares with none.
    """
    values, checksums = np.empty(len(rows), np.uint64), np.empty(len(rows), np.uint32)
    broken = {}
    # At full size, because a JPEG's draft is not the picture that a PNG copy of it holds.
    for position, (picture, checksum) in enumerate(_decoded(images, rows, None)):
        checksums[position] = checksum
        if isinstance(picture, str):
            broken[position] = picture
            features = f"{rows[position]} {picture}".encode(errors="replace")
        else:
            features = _features(picture)
        values[position] = int.from_bytes(hashlib.blake2b(features, digest_size=8).digest())
    return values, broken, checksums


def _features(picture: Image.Image) -> bytes:
    """The signs of the lowest spatial frequencies, and roughly the mean colour."""
    thumbnail = np.asarray(picture.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR))
    waves = (_COSINES @ thumbnail.sum(axis=2, dtype=np.int64) @ _COSINES.T).ravel()[1:]
    # Plain, striped and graded pictures have too few waves to be told apart by them.
    if np.count_nonzero(np.abs(waves) > _GREY_LEVEL // 4) < 2 * _FREQUENCIES:
        return thumbnail.tobytes()
    colour = thumbnail.reshape(-1, 3).mean(axis=0) // 32
    # Not zero, about which the odd waves of a symmetric picture would flicker.
    return (waves > _GREY_LEVEL // 8).tobytes() + colour.astype(np.uint8).tobytes()


def _pictures(images: ImageList, rows: np.ndarray, shorter: int | None) -> Iterator[Image.Image | str]:
    for row, (picture, checksum) in zip(rows, _decoded(images, rows, shorter), strict=True):
        if isinstance(picture, str) or images.checksums is None or checksum == images.checksums[row]:
            yield picture
        else:
            yield f"{images.source.name(row)} {CHANGED}"


def _decoded(images: ImageList, rows: np.ndarray, shorter: int | None) -> Iterator[tuple[Image.Image | str, int]]:
    """Each picture, or why it is broken, with the checksum of its encoded bytes."""
    for start in range(0, len(rows), READ_ROWS):
        some = np.asarray(rows[start : start + READ_ROWS])
        for row, data in zip(some, images.source.read(some), strict=True):
            try:
                yield (str(data), 0) if isinstance(data, InputError) else (decode(data, shorter), zlib.crc32(data))
            except InputError as error:
                yield f"{images.source.name(row)}: {error}", 0


def _middle(picture: Image.Image, aspect: int) -> tuple[int, int]:
    """The size of the largest part that is at most `aspect` times as long as wide."""
    longest = aspect * min(picture.size)
    return min(picture.width, longest), min(picture.height, longest)


def _resize(picture: Image.Image, size: tuple[int, int], part: tuple[int, int]) -> np.ndarray:
    """The central `part` of the picture, at `size`."""
    left, top = (picture.width - part[0]) // 2, (picture.height - part[1]) // 2
    box = (left, top, left + part[0], top + part[1])
    if size != part:
        picture = picture.resize(size, Image.Resampling.BICUBIC, box, REDUCING_GAP)
    elif part != picture.size:
        picture = picture.crop(box)
    return np.asarray(picture)
