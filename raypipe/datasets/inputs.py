"""Everything that a dataset is drawn from, opened and checked."""

import logging
from dataclasses import dataclass, replace

from raypipe.datasets.settings import DatasetSettings
from raypipe.datasets.trained import final_probabilities, settings_of_run
from raypipe.pose.scene import Scene
from raypipe.settings import Overlay, build
from renderers.meshes.library import MeshLibrary
from renderers.storage import digest

log = logging.getLogger(__name__)


def dataset_settings(overlay: Overlay) -> DatasetSettings:
    """The overlay, on top of the scene of the run that it may name."""
    given = build(DatasetSettings, overlay)
    if given.from_run is None:
        return given
    asked = {key: value for key, value in overlay.items() if key != "meshes" or given.meshes}
    return build(DatasetSettings, settings_of_run(given.from_run, with_meshes=not given.meshes), asked)


@dataclass(frozen=True)
class DatasetInputs:
    """Small enough to send to a worker."""

    settings: DatasetSettings
    scene: Scene
    distractors: MeshLibrary | None

    @classmethod
    def open(cls, settings: DatasetSettings) -> "DatasetInputs":
        scene, distractors = Scene.open(settings), None
        if settings.from_run:
            scene = replace(scene, prior=final_probabilities(settings.from_run, scene.meshes.classes, settings.buckets))
        if settings.frame and settings.frame.distractor_meshes:
            distractors = MeshLibrary.open(settings.frame.distractor_meshes)
            for line in (*distractors.notes, *(f"Skipped {line}" for line in distractors.skipped)):
                log.warning(line)
        return cls(settings, scene, distractors)

    def digests(self) -> dict[str, str]:
        """What each input holds, by name."""
        photos = [(path.name, path.stat().st_size) for path in self.scene.backgrounds.photos if path.exists()]
        return {
            "meshes": digest(self.scene.meshes.identity()),
            "backgrounds": digest(photos),
            "the distribution of views": digest(self.scene.prior.astype("f4").tobytes()),
            "distractors": digest(self.distractors and self.distractors.identity()),
        }
