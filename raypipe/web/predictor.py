"""A trained ensemble applied to images, with 1, 10 or 144 crops made on its device. It needs no Ray."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raypipe.runs.folder import RunFolder
from raypipe.runs.progress import counter
from raypipe.settings import build
from raypipe.training.checkpoints import read_tensors
from raypipe.training.memory import images_per_pass
from raypipe.training.precision import evaluating
from raypipe.web.crops import centre_crops, many_crops, scales, stored_side
from raypipe.web.decoding import read_whole
from raypipe.web.lists import ImageList, read_list
from raypipe.web.reading import map_in_threads, problems_in, read_pixels
from raypipe.web.scores import score_classes, top_classes
from raypipe.web.settings import Kept, WebSettings
from raypipe.web.stages import Round, last_round, load_ensemble
from raypipe.web.survey import name_skipped
from renderers.errors import InputError

CROP_COUNTS = (1, 10, 144)


class Predictor:
    def __init__(self, path: Path, checkpoint: Kept | None = None) -> None:
        """The run's ensemble, or the one built from another kind of its last round's checkpoints."""
        run = RunFolder(path)
        stored = run.trained("web")
        self.classes, self.settings = tuple(stored["classes"]), build(WebSettings, stored["settings"])
        if checkpoint:
            state = Round.of(run, last_round(run, self.settings)).ensemble_state(checkpoint)
        else:
            state = read_tensors(run.model_file)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.ensemble = load_ensemble(state, self.settings.backbone, self._device)

    def predict(self, images: ImageList, crops: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that can be read, their five most likely classes, and these classes' probabilities."""
        if crops not in CROP_COUNTS:
            raise InputError(f"--crops is {crops}. Choose 1, 10 or 144.")
        problems: dict[int, str] = {}
        found, show = [], counter("Predicted {done} of {total} images")
        with evaluating(self.ensemble):
            for rows, views in (self._many if crops == 144 else self._few)(images, crops, problems):
                probabilities = self.ensemble.probabilities(views).cpu().numpy()
                top = top_classes(probabilities)
                found.append((rows, top, np.take_along_axis(probabilities, top, axis=1)))
                show(rows[-1] + 1, len(images))
        name_skipped([(images.ids[row].as_py(), why) for row, why in problems.items()], None)
        if not found:
            raise InputError("None of the images can be read.")
        rows, top, probabilities = map(np.concatenate, zip(*found, strict=True))
        return rows, top, probabilities

    def _few(
        self, images: ImageList, crops: int, problems: dict[int, str]
    ) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        size = self.settings.backbone.size
        read = partial(read_pixels, images, stored_side(size), "centre")
        for batch in map_in_threads(read, np.arange(len(images)), max(1, images_per_pass(size) // crops)):
            problems |= problems_in([batch])
            if (sound := batch["problem"] == "").any():
                squares = torch.from_numpy(batch["images"][sound]).to(self._device)
                yield batch["row"][sound], centre_crops(squares, size, crops)

    def _many(self, images: ImageList, _: int, problems: dict[int, str]) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        size = self.settings.backbone.size
        read = partial(read_whole, images, shorter=max(scales(size)))
        for row, (picture,) in enumerate(map_in_threads(read, np.arange(len(images)), 1)):
            if isinstance(picture, str):
                problems[row] = picture
            else:
                yield np.array([row]), many_crops(torch.from_numpy(picture).to(self._device), size, scales(size))[None]

    def evaluate(self, data: str, crops: int = 1, label_column: str | None = None) -> dict[str, Any]:
        column = label_column or self.settings.label_column
        images = read_list(data, "test", label_column=column, mini=self.settings.mini, classes=self.classes)
        rows, top, _ = self.predict(images, crops)
        return score_classes(self.classes, images.labels[rows], top) | {"skipped": len(images) - len(rows)}
