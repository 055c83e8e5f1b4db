"""Stream a user's own predictions from an .npz file with one (rows, classes) array per model."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from renderers.errors import InputError

CHUNK_VALUES = 1 << 20
SUM_TOLERANCE = 0.02  # bfloat16 rounds each probability by up to 0.4%
REMEDY = "Save one (rows, classes) array of probabilities per model, and nothing else, with numpy.savez."


def read_mean_probabilities(path: Path, rows: int, classes: int) -> Iterator[np.ndarray]:
    """Yield the mean over the file's arrays as consecutive float32 chunks of shape (some rows, classes)."""
    try:
        with zipfile.ZipFile(path) as archive, ExitStack() as streams:
            models = [
                _read_model(streams.enter_context(archive.open(member)), _name(path, member), rows, classes)
                for member in archive.infolist()
            ]
            if not models:
                raise InputError(f"{path} holds no arrays. {REMEDY}")
            for chunks in zip(*models, strict=True):
                yield mean_probabilities(chunks)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not an .npz file, or is damaged ({error}). {REMEDY}") from error


def mean_probabilities(models: tuple[np.ndarray, ...]) -> np.ndarray:
    """Average arrays of one shape in float32, without stacking them."""
    total = models[0].astype(np.float32)
    for model in models[1:]:
        total += model
    total /= len(models)
    return total


def _name(path: Path, member: zipfile.ZipInfo) -> str:
    return f"'{member.filename.removesuffix('.npy')}' in {path}"


def _read_model(stream: IO[bytes], name: str, rows: int, classes: int) -> Iterator[np.ndarray]:
    dtype, column_major = _read_header(stream, name, rows, classes)

    def take(count: int) -> np.ndarray:
        content = stream.read(count * classes * dtype.itemsize)
        if len(content) < count * classes * dtype.itemsize:
            raise InputError(f"{name} ends before its last row. Save the file again.")
        return np.frombuffer(content, dtype).reshape(count, classes, order="F" if column_major else "C")

    # A column-major array, which pandas often yields, cannot be read a few rows at a time.
    if column_major and rows * classes > 16 * CHUNK_VALUES:
        raise InputError(f"{name} is stored column by column. Pass it through numpy.ascontiguousarray before saving.")
    whole = take(rows) if column_major else None
    step = max(1, CHUNK_VALUES // classes)
    for start in range(0, rows, step):
        chunk = take(min(step, rows - start)) if whole is None else whole[start : start + step]
        yield _checked(chunk.astype(np.float32, copy=False), name, start)


def _read_header(stream: IO[bytes], name: str, rows: int, classes: int) -> tuple[np.dtype, bool]:
    try:
        major, _ = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, column_major, dtype = read(stream)
    except ValueError as error:
        raise InputError(f"{name} is not a NumPy array. {REMEDY}") from error
    if dtype.kind not in "fiub":
        raise InputError(f"{name} holds values of type {dtype}, not numbers. {REMEDY}")
    if shape != (rows, classes):
        raise InputError(f"{name} has shape {shape}, but there are {rows} images in {classes} classes. {REMEDY}")
    return dtype, column_major


def _checked(chunk: np.ndarray, name: str, first_row: int) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        sums = chunk.sum(axis=1)
    valid = np.abs(sums - 1) <= SUM_TOLERANCE
    if valid.all() and chunk.min() >= 0:
        return chunk
    row = int(np.argmin(valid & (chunk.min(axis=1) >= 0)))
    where = f"Row {first_row + row} of {name}"
    if not np.isfinite(chunk[row]).all():
        raise InputError(f"{where} holds NaN or infinity. Every image needs a prediction from every model.")
    raise InputError(
        f"{where} is not a row of probabilities: it runs from {chunk[row].min():.3g} to {chunk[row].max():.3g} "
        f"and sums to {sums[row]:.3g}. If these are logits, apply softmax before saving."
    )
