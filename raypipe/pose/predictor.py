"""A trained viewpoint model applied to photos."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from raypipe.class_names import class_indices
from raypipe.pose.crops import crop, read_crops, refuse_fractions
from raypipe.pose.detections import score_detections
from raypipe.pose.inputs import with_known_classes
from raypipe.pose.metrics import score_views
from raypipe.pose.model import ViewpointModel
from raypipe.pose.photos import read_photos
from raypipe.pose.settings import PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.training.checkpoints import read_tensors
from raypipe.training.precision import evaluating, place
from renderers.errors import InputError
from renderers.images import to_rgb

BATCH = 64

Picture = str | PathLike | Image.Image | np.ndarray


class Viewpoint(NamedTuple):
    """Degrees, and the model's probability that each angle is within 15 of the truth."""

    azimuth: float
    elevation: float
    tilt: float
    confidence: float


class Predictor:
    def __init__(self, model: ViewpointModel, classes: Sequence[str], size: int, precision: str = "auto") -> None:
        self.classes = tuple(classes)
        self._model, self._size, self._precision = model, size, precision
        self.symmetries = dict(zip(self.classes, model.known.symmetries(), strict=True))

    @classmethod
    def load(cls, path: str | PathLike) -> "Predictor":
        """A run's model, on the GPU if there is one. It needs neither Ray nor the run's inputs."""
        run = RunFolder(Path(path).expanduser())
        stored = run.trained("pose")
        settings = build(PoseSettings, stored["settings"])
        model = ViewpointModel(settings.backbone, settings.head, len(stored["classes"]), initialise=False)
        try:
            model.load_state_dict(read_tensors(run.model_file))
        except RuntimeError as error:
            raise InputError(f"{run.model_file} is not the model that {run.config_file} describes.") from error
        place(model)
        return cls(model, stored["classes"], settings.backbone.size)

    def __call__(self, image: Picture, class_name: str | None = None, box: ArrayLike | None = None) -> Viewpoint:
        """The view of one object in a file, a PIL image or a uint8 array. A model of one class needs no name."""
        return self.viewpoints([image], class_name, None if box is None else [np.asarray(box)])[0]

    def viewpoints(
        self, images: Sequence[Picture], classes: Sequence[str] | str | None = None, boxes: ArrayLike | None = None
    ) -> list[Viewpoint]:
        """One for each image. `boxes` (N, 4) are left, top, right and bottom in pixels; NaN is the whole image."""
        if isinstance(images, str | PathLike | Image.Image):
            raise InputError("Give a list of images, or call the predictor itself with one.")
        if classes is None and len(self.classes) > 1:
            raise InputError(f"Name the class. This model knows {', '.join(self.classes)}.")
        if classes is None or isinstance(classes, str):
            classes = [self.classes[0] if classes is None else classes] * len(images)
        edges = np.full((len(images), 4), np.nan) if boxes is None else np.asarray(boxes, np.float64)
        if len(classes) != len(images) or edges.shape != (len(images), 4):
            raise InputError(f"{len(images)} image(s) need as many classes, and as many boxes of four numbers.")
        for box in edges:
            refuse_fractions(box)
        return list(map(Viewpoint._make, self._answers(images, edges, classes).tolist()))

    def predict(self, images: Sequence[Path], boxes: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Azimuth, elevation and tilt (N, 3) of the object in each box; a box of NaN is the whole image."""
        return self._answers(images, boxes, classes)[:, :3]

    def predict_crops(self, crops: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self._answer_crops(crops, classes)[:, :3]

    def _answers(self, images: Sequence[Picture], boxes: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        indices = class_indices(classes, self.classes)
        if (indices < 0).any():
            raise InputError(
                f"This model has no class {classes[int(indices.argmin())]!r}. It knows {', '.join(self.classes)}."
            )
        answers = np.empty((len(images), len(Viewpoint._fields)))
        for start in range(0, len(images), BATCH):
            part = slice(start, start + BATCH)
            answers[part] = self._answer_crops(self._crops(images[part], boxes[part]), indices[part])
        return answers

    def _crops(self, images: Sequence[Picture], boxes: np.ndarray) -> np.ndarray:
        files = {row: Path(image) for row, image in enumerate(images) if isinstance(image, str | PathLike)}
        crops = dict(zip(files, read_crops(list(files.values()), boxes[list(files)], self._size), strict=True))
        return np.stack(
            [
                crops[row] if row in files else crop(as_picture(x), boxes[row], self._size)
                for row, x in enumerate(images)
            ]
        )

    def _answer_crops(self, crops: np.ndarray, classes: np.ndarray) -> np.ndarray:
        device = next(self._model.parameters()).device
        with evaluating(self._model, self._precision):
            batches = zip(torch.from_numpy(crops).split(BATCH), torch.from_numpy(classes).split(BATCH), strict=True)
            answers = [self._model.predict(images.to(device), ids.to(device)) for images, ids in batches]
        return torch.cat(answers).double().cpu().numpy()

    def evaluate(self, path: Path, detections: Path | None = None) -> dict[str, Any]:
        """Scores on a photo table or a release's test objects; with detection files, AP and AVP too."""
        photos = with_known_classes(read_photos(path, "test"), self.classes, path)
        detected = score_detections(path, detections, self.classes, self.predict) if detections else {}
        predicted = self.predict(photos.images, photos.boxes, photos.classes)
        return score_views(photos.classes, photos.angles_deg, predicted, self.symmetries) | detected


def as_picture(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return to_rgb(ImageOps.exif_transpose(image))
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise InputError(
            f"An array of {pixels.dtype} with the shape {pixels.shape} is not a picture. "
            "Give uint8 of height x width, or of height x width x 3 in RGB order."
        )
    return to_rgb(Image.fromarray(pixels))
