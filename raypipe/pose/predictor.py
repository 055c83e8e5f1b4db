"""A trained viewpoint model applied to photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raypipe.pose.detections import score_detections
from raypipe.pose.inputs import with_known_classes
from raypipe.pose.metrics import score_views
from raypipe.pose.model import ViewpointModel
from raypipe.pose.photos import class_indices, read_crops, read_photos
from raypipe.pose.settings import PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.training.checkpoints import read_tensors
from raypipe.training.precision import evaluating, place
from renderers.errors import InputError

BATCH = 64


class Predictor:
    def __init__(self, model: ViewpointModel, classes: Sequence[str], size: int, precision: str = "auto") -> None:
        self.classes = tuple(classes)
        self._model, self._size, self._precision = model, size, precision

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        """A run's model, on the GPU if there is one. It needs neither Ray nor the run's inputs."""
        run = RunFolder(path)
        stored = run.trained("pose")
        settings = build(PoseSettings, stored["settings"])
        model = ViewpointModel(settings.backbone, settings.head, len(stored["classes"]), initialise=False)
        try:
            model.load_state_dict(read_tensors(run.model_file))
        except RuntimeError as error:
            raise InputError(f"{run.model_file} is not the model that {run.config_file} describes.") from error
        place(model)
        return cls(model, stored["classes"], settings.backbone.size)

    def predict(self, images: Sequence[Path], boxes: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Azimuth, elevation and tilt (N, 3) of the object in each box; a box of NaN is the whole image."""
        indices = class_indices(classes, self.classes)
        if (indices < 0).any():
            raise InputError(
                f"This model has no class {classes[int(indices.argmin())]!r}. It knows {', '.join(self.classes)}."
            )
        angles = np.empty((len(images), 3))
        for start in range(0, len(images), BATCH):
            part = slice(start, start + BATCH)
            angles[part] = self.predict_crops(read_crops(images[part], boxes[part], self._size), indices[part])
        return angles

    def predict_crops(self, crops: np.ndarray, classes: np.ndarray) -> np.ndarray:
        device = next(self._model.parameters()).device
        with evaluating(self._model, self._precision):
            batches = zip(torch.from_numpy(crops).split(BATCH), torch.from_numpy(classes).split(BATCH), strict=True)
            angles = [self._model.predict(images.to(device), ids.to(device)) for images, ids in batches]
        return torch.cat(angles).double().cpu().numpy()

    def evaluate(self, path: Path, detections: Path | None = None) -> dict[str, Any]:
        """Scores on a photo table or a release's test objects; with detection files, AP and AVP too."""
        photos = with_known_classes(read_photos(path, "test"), self.classes, path)
        detected = score_detections(path, detections, self.classes, self.predict) if detections else {}
        predicted = self.predict(photos.images, photos.boxes, photos.classes)
        return score_views(photos.classes, photos.angles_deg, predicted) | detected
