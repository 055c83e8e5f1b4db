"""A trained ensemble applied to images, with 1, 10 or 144 crops made on its device. It needs no Ray."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raypipe.runs.folder import RunFolder
from raypipe.runs.progress import counter
from raypipe.sampleahead.supply import Batch
from raypipe.settings import build
from raypipe.training.checkpoints import read_tensors
from raypipe.training.precision import evaluating
from raypipe.training.prefetch import Prefetcher
from raypipe.training.step import Tensors
from raypipe.web.crops import many_crops, scales, stored_side
from raypipe.web.decoding import read_whole
from raypipe.web.inference import centre_views, crops_per_pass, predict_batches
from raypipe.web.lists import ImageList, read_list
from raypipe.web.reading import THREADS, map_in_threads, pictures_in, problems_in, read_pictures
from raypipe.web.scores import score_classes, top_classes
from raypipe.web.settings import Kept, WebSettings
from raypipe.web.stages import Round, last_round, load_ensemble
from raypipe.web.survey import name_skipped
from renderers.errors import InputError

CROP_COUNTS = (1, 10, 144)
WORTH_COMPILING = 200  # images; on fewer, loading the resampling kernel costs more than it saves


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
        self._device = torch.device(torch.cuda.current_device() if torch.cuda.is_available() else "cpu")
        self.ensemble = load_ensemble(state, self.settings.backbone, self._device, self.settings.placement)

    def predict(self, images: ImageList, crops: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that can be read, their five most likely classes, and these classes' probabilities."""
        found = []

        def keep_top(probabilities: np.ndarray) -> None:
            top = top_classes(probabilities)
            found.append((top, np.take_along_axis(probabilities, top, axis=1)))

        problems = self._apply(images, crops, keep_top)
        name_skipped([(images.ids[row].as_py(), why) for row, why in problems.items()], None)
        if len(problems) == len(images):
            raise InputError("None of the images can be read.")
        rows = np.delete(np.arange(len(images)), list(problems))
        top, probabilities = (np.concatenate(parts)[rows] for parts in zip(*found, strict=True))
        return rows, top, probabilities

    def probabilities(self, images: ImageList, crops: int = 1) -> np.ndarray:
        """(images, classes). An image that cannot be read is an error."""
        found: list[np.ndarray] = []
        if problems := self._apply(images, crops, lambda batch: found.append(batch.copy())):
            raise InputError(problems[min(problems)])
        return np.concatenate(found)

    def _apply(self, images: ImageList, crops: int, take: Callable[[np.ndarray], None]) -> dict[int, str]:
        """Hand each batch's probabilities to `take`. Returns, by row, why an image could not be read."""
        if crops not in CROP_COUNTS:
            raise InputError(f"{crops} crops cannot be taken. Choose 1, 10 or 144.")
        size, total = self.settings.backbone.size, len(images)
        # A short list is still spread over every reading thread.
        batch = max(1, min(crops_per_pass(size, self._device.type == "cuda") // crops, math.ceil(total / THREADS)))
        problems: dict[int, str] = {}
        if crops == 144:
            batches, views = _whole_pictures(images, size, batch, problems), partial(_many_views, size)
        else:
            compiled = self.settings.placement.compile and total >= WORTH_COMPILING
            batches, views = (
                _central_squares(images, size, batch, problems),
                partial(centre_views, size, crops, compiled),
            )
        done, show = 0, counter("Predicted {done} of {total} images")
        with (
            evaluating(self.ensemble, self.settings.placement.precision),
            closing(Prefetcher(self._device)) as prefetch,
        ):
            for probabilities in predict_batches(self.ensemble, views, batches, math.ceil(total / batch), prefetch):
                take(probabilities)
                done += len(probabilities)
                show(done, total)
        return problems

    def evaluate(self, data: str, crops: int = 1, label_column: str | None = None) -> dict[str, Any]:
        column = label_column or self.settings.label_column
        images = read_list(data, "test", label_column=column, mini=self.settings.mini, classes=self.classes)
        rows, top, _ = self.predict(images, crops)
        return score_classes(self.classes, images.labels[rows], top) | {"skipped": len(images) - len(rows)}


def _central_squares(images: ImageList, size: int, batch: int, problems: dict[int, str]) -> Iterator[Batch]:
    read = partial(read_pictures, images, stored_side(size), "centre")
    for loaded in map_in_threads(read, np.arange(len(images)), batch):
        problems |= problems_in([loaded])
        yield pictures_in(loaded)


def _whole_pictures(images: ImageList, size: int, batch: int, problems: dict[int, str]) -> Iterator[Batch]:
    """Pictures differ in size, so each is an array of its own. A broken one keeps its place, as a black pixel."""
    read = partial(read_whole, images, shorter=max(scales(size)))
    for number, pictures in enumerate(map_in_threads(read, np.arange(len(images)), batch)):
        arrays = {}
        for row, picture in enumerate(pictures, number * batch):
            if isinstance(picture, str):
                problems[row], picture = picture, np.zeros((1, 1, 3), np.uint8)
            arrays[str(row)] = picture
        yield arrays


def _many_views(size: int, pictures: Tensors) -> torch.Tensor:
    return torch.stack([many_crops(picture, size, scales(size)) for picture in pictures.values()])
