"""Pose in a study: photo tables pooled into one test, and built-in shapes where there are no photos."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from raypipe.class_names import class_indices
from raypipe.pose import crops
from raypipe.pose.inputs import PoseInputs, with_known_classes
from raypipe.pose.metrics import ACCURATE_BELOW_DEG, judge_views
from raypipe.pose.photos import Photos, contents_of, read_photos, refuse_shared_images
from raypipe.pose.scene import Scene
from raypipe.pose.settings import POSE, PoseSettings, SceneSettings
from raypipe.pose.unseen import FIRST_VARIANT, UNSEEN_VIEWS, draw_unseen
from raypipe.runs.folder import RunFolder
from raypipe.s3.paths import shared_folder
from raypipe.settings import Overlay
from raypipe.studies.subjects import Metric, Subject
from raypipe.tables import write_table
from renderers.backends import check_backend
from renderers.errors import InputError
from renderers.meshes.axes import Symmetry
from renderers.storage import atomic_write, cache_folder, digest, source_digest

log = logging.getLogger(__name__)

CLASS_MEANS = (
    Metric("acc_pi_6", "Acc(pi/6)", ".3f", 1, "accurate", np.mean, by_class=True),
    Metric("median_error_deg", "MedErr", ".1f", -1, "error_deg", np.median, by_class=True),
    Metric("azimuth_acc_24", "azimuth/24", ".3f", 1, "same_bin", np.mean, by_class=True),
)
POOLED = tuple(replace(m, name=f"pooled_{m.name}", title=f"pooled {m.title}", by_class=False) for m in CLASS_MEANS)


@dataclass(frozen=True)
class PhotoTest:
    """Each run keeps its predictions for each table, so that a table can be added or left out later."""

    tables: dict[str, Photos]  # by a digest of their content
    symmetries: dict[str, Symmetry]

    @property
    def classes(self) -> np.ndarray:
        return np.concatenate([photos.classes for photos in self.tables.values()])

    def check(self, inputs: PoseInputs) -> None:
        seen = {"--real": inputs.real and inputs.real.photos, "--val": inputs.val, "--target": inputs.target}
        for photos in self.tables.values():
            for option, other in seen.items():
                if other:
                    refuse_shared_images(photos, other, option)
        if missing := sorted(set(self.classes.tolist()) - set(inputs.classes)):
            raise InputError(f"An arm has no meshes for {', '.join(missing)}. Give every arm the test's classes.")

    def is_scored(self, run: RunFolder) -> bool:
        return all(_predictions(run, name).exists() for name in self.tables)

    def score(self, run: RunFolder) -> None:
        from raypipe.pose.predictor import Predictor

        predictor, size = Predictor.load(run.path), int(run.trained("pose")["settings"]["backbone"]["size"])
        for name, photos in self.tables.items():
            classes = class_indices(photos.classes, predictor.classes)
            angles = predictor.predict_crops(_crops(name, photos, size), classes)
            with atomic_write(_predictions(run, name)) as file:
                np.save(file, angles)

    def outcomes(self, run: RunFolder) -> dict[str, np.ndarray]:
        truth = np.concatenate([photos.angles_deg for photos in self.tables.values()])
        predicted = np.concatenate([np.load(_predictions(run, name)) for name in self.tables])
        errors, same_bin = judge_views(self.classes, truth, predicted, self.symmetries)
        return {"error_deg": errors, "accurate": errors < ACCURATE_BELOW_DEG, "same_bin": same_bin}


class Pose(Subject):
    recipes, settings = POSE, PoseSettings
    ranked, compared = CLASS_MEANS, CLASS_MEANS + POOLED
    yardstick = ("val", "test")
    renders = True

    def open_inputs(self, settings: PoseSettings) -> PoseInputs:
        return PoseInputs.open(settings)

    def check(self, inputs: PoseInputs, workers: int) -> None:
        from raypipe.pose.task import check_model

        check_model(inputs, workers)
        check_backend(inputs.settings.renderer, None)

    def train_worker(self, *arguments: Any) -> dict[str, Any]:
        from raypipe.pose.task import train_worker

        return train_worker(*arguments)

    def open_test(self, inputs: PoseInputs, tables: Sequence[Path]) -> PhotoTest:
        if not tables and inputs.settings.meshes:
            raise InputError("There is nothing to score on. Give --test: photos, or `raypipe render` of other meshes.")
        found: dict[str, Photos] = {}
        owners: dict[object, Path] = {}
        for path in dict.fromkeys(tables or [_unseen_views(inputs.settings, "test")]):
            photos = with_known_classes(read_photos(path, "test"), inputs.classes, path)
            for image, box in zip(photos.images, photos.boxes, strict=True):
                if (first := owners.setdefault((image.resolve(), box.tobytes()), path)) != path:
                    raise InputError(f"{first} and {path} both list an object of {image}. List each only once.")
            files = contents_of(photos.images)
            found[digest(files, photos.classes, photos.boxes.tolist(), photos.angles_deg.tolist())] = photos
        return PhotoTest(found, dict(zip(inputs.classes, inputs.symmetries, strict=True)))

    def for_ranking(self, settings: PoseSettings) -> Overlay:
        if settings.val is None and settings.meshes:
            raise InputError(
                "There is nothing to rank the trials on, since --test is never used for that. "
                "Give --val: photos, or `raypipe render` of other meshes."
            )
        return {"val": settings.val or _unseen_views(settings, "val"), "test": None}


def _predictions(run: RunFolder, table: str) -> Path:
    return run.path / f"predicted-{table}.npy"


def _crops(table: str, photos: Photos, size: int) -> np.ndarray:
    """Decoded once for all runs."""
    file = cache_folder("test-crops") / f"{digest(table, photos.images, size, source_digest(crops.__file__))}.npy"
    if not file.exists():
        with atomic_write(file) as partial:
            np.save(partial, crops.read_crops(photos.images, photos.boxes, size))
    return np.load(file, mmap_mode="c")


def _unseen_views(settings: PoseSettings, role: str) -> Path:
    """A photo table of built-in shapes that no run trains on; others for `val` than for `test`."""
    log.info(f"No --{role} was named: using {UNSEEN_VIEWS} views of unseen built-in shapes")
    size = settings.backbone.size
    shared = {name: getattr(settings, name) for name in SceneSettings.model_fields}
    described = SceneSettings.model_validate(shared | {"seed": int(role == "val")})
    table = shared_folder(f"unseen-views/{digest(described, size, FIRST_VARIANT[role])}") / "labels.csv"
    table.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(table.with_name(".lock")):
        if not table.exists():
            scene = Scene.open(described)
            batch, rows = draw_unseen(scene, size, role, range(UNSEEN_VIEWS)), []
            for row, pixels in enumerate(batch["images"]):
                Image.fromarray(pixels).save(table.with_name(f"{row}.png"), compress_level=1)
                rows.append((f"{row}.png", scene.meshes.classes[batch["classes"][row]], *batch["angles_deg"][row]))
            write_table(table, ("image", "class", "azimuth", "elevation", "tilt"), rows)
    return table
