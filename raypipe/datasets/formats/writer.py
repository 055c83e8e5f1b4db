"""What every format does, and the encodings that they share."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from raypipe.datasets.inputs import DatasetInputs
from raypipe.datasets.samples import Sample

JPEG_QUALITY = 95
UNFINISHED = ".raypipe-unfinished"

Written = Iterator[tuple[str, Sample]]  # each sample with its picture's path within the dataset


@dataclass(frozen=True)
class Writer(ABC):
    """A dataset is written in parts, in any order and by any process. Writing one again gives the same bytes."""

    inputs: DatasetInputs
    out: Path

    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The files and folders that it makes in `out`."""

    @abstractmethod
    def write(self, part: int, samples: Iterable[Sample]) -> Written:
        """The part is whole once all of its samples have been yielded."""

    def finish(self, parts: int) -> None:  # noqa: B027
        """Write whatever describes the whole dataset."""

    def part_size(self) -> int:
        return self.inputs.settings.shard

    def scratch(self, part: int, suffix: str) -> Path:
        return self.out / UNFINISHED / f"{part:06d}.{suffix}"

    def encoded(self, sample: Sample) -> Iterator[tuple[str, str, bytes]]:
        """The name, suffix and content of each layer."""
        for name in self.inputs.settings.written_layers:
            layer = sample.layer(name)
            yield (name, "png", png(layer)) if layer.dtype == np.uint8 else (name, "npy", npy(layer))


def jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def npy(values: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()
