"""From a trained round to cleaned labels."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import Batch
from raypipe.training.precision import evaluating
from raypipe.training.prefetch import copy_back
from raypipe.web.cleaning import DROP, clean
from raypipe.web.crops import stored_side
from raypipe.web.evidence import Evidence, collect, select, summarise
from raypipe.web.inference import centre_views, crops_per_pass
from raypipe.web.lists import ImageList
from raypipe.web.parts import in_parts
from raypipe.web.reading import LateLosses, Read, pictures_in, read_pictures, with_progress
from raypipe.web.settings import WebSettings
from raypipe.web.stages import Round, load_ensemble
from raypipe.web.survey import name_skipped

log = logging.getLogger(__name__)

OpenJudge = Callable[[torch.device], Callable[[Batch], Batch]]
Pool = Callable[[Read, OpenJudge, np.ndarray, int], Iterator[Batch]]  # judges what is read for rows, in any order


class Judge:
    """What an actor of the pool runs. An image of a fold goes to the model that left that fold out."""

    def __init__(
        self, round_: Round, settings: WebSettings, labels: np.ndarray, folds: np.ndarray, device: torch.device
    ) -> None:
        self._settings, self._labels, self._folds, self._device = settings, labels, folds, device
        self._turn = threading.Lock()  # threads take turns to queue work, and wait for it side by side
        self._ensemble = load_ensemble(
            round_.ensemble_state(settings.checkpoint), settings.backbone, device, settings.placement
        )

    def __call__(self, batch: Batch) -> Batch:
        evidence = summarise(self.probabilities(batch), self._labels[batch["row"]])
        return {"row": batch["row"], "problem": batch["problem"], **evidence}

    def probabilities(self, batch: Batch) -> np.ndarray:
        rows, ensemble = batch["row"], self._ensemble
        pictures = {name: torch.as_tensor(x, device=self._device) for name, x in pictures_in(batch).items()}
        folds, placement = np.maximum(self._folds[rows], -1), self._settings.placement
        queued = []
        with self._turn, evaluating(ensemble, placement.precision):
            crops = centre_views(self._settings.backbone.size, 1, placement.compile, pictures)
            for fold in np.unique(folds).tolist():
                model, own = ensemble if fold < 0 else ensemble.members[fold], folds == fold
                queued.append((own, copy_back(model.probabilities(crops if own.all() else crops[own]))))
        probabilities = np.empty((len(rows), ensemble.weights.shape[1]), np.float32)
        for own, wait in queued:
            probabilities[own] = wait()
        return probabilities


def judge(
    run: RunFolder,
    number: int,
    settings: WebSettings,
    images: ImageList,
    labels: np.ndarray,
    parts: np.ndarray,
    pool: Pool,
    kept: Path | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and confidences from round `number`'s models. Rows whose label is -1 stay dropped.

    Finished parts are `kept` in a folder, which must serve no other pass.
    """
    folds = parts if settings.holds_out_folds(number) else np.full(len(parts), -1, np.int8)
    if settings.cleaning.threshold is None and not settings.holds_out_folds(number) and (parts >= 0).any():
        log.warning(
            "These models were trained on the images that they judge, and will miss wrong labels that they "
            "memorised. Runs with two or more --models and one or more --rounds do not."
        )
    Round.of(run, number).check_whole(settings.checkpoint)  # a missing file is then named here, not in an actor
    rows = np.flatnonzero(labels >= 0)
    log.info(f"Judging {len(rows):,} labels")
    read = partial(read_pictures, images, stored_side(settings.backbone.size), "centre")
    open_judge = partial(Judge, Round.of(run, number), settings, labels, folds)
    losses, placement = LateLosses(), settings.placement
    batch_size = placement.micro_batch or crops_per_pass(settings.backbone.size, placement.device == "cuda")

    def chunks() -> Iterator[tuple[np.ndarray, Evidence]]:
        # Fold by fold, so that nearly every batch goes whole to one model.
        by_fold = rows[np.argsort(folds[rows], kind="stable")]
        batches = in_parts(kept, by_fold, lambda left: pool(read, open_judge, left, batch_size))
        for batch in with_progress(batches, len(rows), "Judged"):
            losses.note(batch)
            yield np.searchsorted(rows, batch["row"]), {k: v for k, v in batch.items() if k not in ("row", "problem")}

    evidence = collect(len(rows), chunks())
    name_skipped([(images.ids[row].as_py(), why) for row, why in losses.problems.items()], None)
    sound = np.isin(rows, list(losses.problems), invert=True)
    rows, evidence = rows[sound], select(evidence, sound)
    cleaned, confidence = np.full(len(labels), DROP, np.int32), np.full(len(labels), np.nan, np.float32)
    cleaned[rows], confidence[rows] = clean(evidence, labels[rows], len(images.classes), settings.cleaning.threshold)
    return cleaned, confidence
