"""Everything that a dataset is drawn from, opened and checked."""

import logging
from dataclasses import dataclass, replace

from raypipe.datasets.settings import LEAST_PIXELS, DatasetSettings, FrameSettings
from raypipe.datasets.trained import final_probabilities, settings_of_run
from raypipe.pose.photos import names_and_sizes
from raypipe.pose.scene import Scene
from raypipe.pose.symmetry import warn_of_false_symmetry
from raypipe.runs.copies import fetch_inputs
from raypipe.settings import Overlay, build
from renderers.errors import InputError
from renderers.meshes.library import MeshLibrary
from renderers.storage import digest

log = logging.getLogger(__name__)


def dataset_settings(overlay: Overlay) -> DatasetSettings:
    """The overlay, on top of the scene of the run that it may name."""
    given = build(DatasetSettings, overlay)
    fetch_inputs(given)
    if given.from_run is None:
        return given
    asked = {key: value for key, value in overlay.items() if key != "meshes" or given.meshes}
    settings = build(DatasetSettings, settings_of_run(given.from_run, with_meshes=not given.meshes), asked)
    fetch_inputs(settings)
    return settings


@dataclass(frozen=True)
class DatasetInputs:
    """Small enough to send to a worker."""

    settings: DatasetSettings
    scene: Scene
    distractors: MeshLibrary | None

    @classmethod
    def open(cls, settings: DatasetSettings) -> "DatasetInputs":
        scene, distractors = Scene.open(settings), None
        if settings.frame:
            _check_distance(settings.frame, scene.meshes)
        if settings.format == "bop":
            warn_of_false_symmetry(scene.meshes, scene.meshes.symmetries())
        if settings.from_run:
            scene = replace(scene, prior=final_probabilities(settings.from_run, scene.meshes.classes, settings.buckets))
        if settings.frame and settings.frame.distractor_meshes:
            distractors = MeshLibrary.open(settings.frame.distractor_meshes)
            for line in (*distractors.notes, *(f"Skipped {line}" for line in distractors.skipped)):
                log.warning(line)
        return cls(settings, scene, distractors)

    def digests(self) -> dict[str, str]:
        """What each input holds, by name."""
        digests = {
            "meshes": digest(self.scene.meshes.identity()),
            "the content of meshes": digest(self.scene.meshes.contents()),
            "backgrounds": digest(names_and_sizes(self.scene.backgrounds.photos)),
            "the content of backgrounds": digest(self.scene.backgrounds.content),
            "the distribution of views": digest(self.scene.prior.astype("f4").tobytes()),
            "distractors": digest(self.distractors and self.distractors.identity()),
            "the content of distractors": digest(self.distractors and self.distractors.contents()),
        }
        if self.settings.format == "bop":
            digests["symmetries"] = digest([(each.turns, each.flips) for each in self.scene.meshes.symmetries()])
        return digests


def _check_distance(frame: FrameSettings, meshes: MeshLibrary) -> None:
    if not frame.distance:
        return
    sizes = [float(meshes[index].placement[3]) for index in range(len(meshes))]
    nearest, farthest = max(sizes) / 2, min(sizes) * frame.camera().focal.mean() / LEAST_PIXELS
    if frame.distance[0] < nearest:
        problem = f"below {nearest:.4g} the camera is inside one"
    elif frame.distance[1] > farthest:
        problem = f"beyond {farthest:.4g} one is under {LEAST_PIXELS} pixels across"
    else:
        return
    raise InputError(
        f"frame.distance = {list(frame.distance)}: the meshes' diagonals are {min(sizes):.4g} to {max(sizes):.4g}, so "
        f"{problem}. Give it in the meshes' own units, or use frame.fill."
    )
