"""`raypipe.load`: a run's model for paths, PIL images and arrays, through the predictors that the commands use."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from raypipe.pose import predictor as pose
from raypipe.pose.predictor import Picture, Viewpoint
from raypipe.takeaway.trained import open_trained
from raypipe.web import predictor as web
from raypipe.web.lists import ImageList
from raypipe.web.sources import TEXT
from renderers.errors import InputError

Pictures = list[Any] | tuple[Picture, ...]


def load(run: str | PathLike) -> "PoseModel | WebModel":
    """The model of a pose or web run, on the GPU if there is one. It needs neither Ray nor the run's inputs."""
    folder, stored = open_trained(run)
    return PoseModel(folder.path) if stored["task"] == "pose" else WebModel(folder.path)


class PoseModel:
    def __init__(self, run: Path) -> None:
        self._predictor = pose.Predictor.load(run)
        self.classes = self._predictor.classes

    @overload
    def predict(self, images: Picture, class_name: str | None = None, box: ArrayLike | None = None) -> Viewpoint: ...

    @overload
    def predict(
        self, images: Pictures, class_name: Sequence[str] | str | None = None, box: ArrayLike | None = None
    ) -> list[Viewpoint]: ...

    def predict(self, images: Any, class_name: Any = None, box: Any = None) -> Any:
        """The view in one picture, or in each of a list. A list takes one class and box for all, or one for each.

        A box is left, top, right and bottom in pixels; without one, the object fills the picture.
        """
        pictures, alone = _listed(images)
        if box is not None and np.ndim(box) == 1:
            box = np.tile(box, (len(pictures), 1))
        views = self._predictor.viewpoints(pictures, class_name, box)
        return views[0] if alone else views


class Classification(NamedTuple):
    """The most likely class with its probability, and every class's in the order of the model's `classes`."""

    class_name: str
    probability: float
    probabilities: np.ndarray


class WebModel:
    def __init__(self, run: Path) -> None:
        self._predictor = web.Predictor(run)
        self.classes = self._predictor.classes

    @overload
    def predict(self, images: Picture, *, crops: int = 1) -> Classification: ...

    @overload
    def predict(self, images: Pictures, *, crops: int = 1) -> list[Classification]: ...

    def predict(self, images: Any, *, crops: int = 1) -> Any:
        """The class of one picture, or of each of a list, from 1, 10 or 144 crops."""
        pictures, alone = _listed(images)
        if not pictures:
            return []
        source = _PictureSource(pictures)
        ids = pa.array(np.arange(len(pictures))).cast(TEXT)
        rows = self._predictor.probabilities(ImageList((), ids, np.full(len(ids), -1, np.int32), source), crops)
        answers = [Classification(self.classes[row.argmax()], float(row.max()), row) for row in rows]
        return answers[0] if alone else answers


def _listed(images: Any) -> tuple[list[Picture], bool]:
    """The pictures, and whether one was given by itself. An array of four dimensions is a list."""
    alone = isinstance(images, str | bytes) or not isinstance(images, Iterable) or getattr(images, "ndim", 4) < 4
    return [images] if alone else list(images), alone


@dataclass(frozen=True)
class _PictureSource:
    """Pictures in memory pass as uncompressed files, so that they are resized by the code that resizes files."""

    pictures: Sequence[Picture]

    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        return [self._encoded(self.pictures[row]) for row in rows]

    def name(self, row: int) -> str:
        picture = self.pictures[row]
        return str(picture) if isinstance(picture, str | PathLike) else f"Picture {row}"

    def _encoded(self, picture: Picture) -> bytes | InputError:
        if isinstance(picture, str | PathLike):
            try:
                return Path(picture).read_bytes()
            except OSError as error:
                return InputError(f"{picture}: cannot be read ({error.strerror}). Name an image file.")
        file = io.BytesIO()
        pose.as_picture(picture).save(file, "PPM")
        return file.getvalue()
