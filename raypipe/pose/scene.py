"""The meshes, backgrounds and view prior that settings name, opened and checked."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypipe.class_names import class_indices
from raypipe.pose.photos import read_view_prior
from raypipe.pose.planner import ViewPlanner
from raypipe.pose.settings import SceneSettings
from raypipe.runs.progress import counter
from renderers.backends import open_renderer
from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.meshes.library import MeshLibrary
from renderers.views import Renderer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scene:
    """Small enough to send to an actor: meshes and pictures stay in the cache."""

    settings: SceneSettings
    meshes: MeshLibrary
    backgrounds: Backgrounds
    prior: np.ndarray  # a probability per bucket

    @classmethod
    def open(cls, settings: SceneSettings) -> "Scene":
        backgrounds = Backgrounds.open(settings.backgrounds)
        observed = read_view_prior(settings.view_prior) if settings.view_prior else ((), np.empty((0, 2)))
        if settings.meshes:
            progress = counter("Parsed {done} of {total} meshes into the cache", 5)
            meshes = MeshLibrary.open(settings.meshes, up=settings.up, front=settings.front, progress=progress)
        elif settings.up or settings.front:
            raise InputError("--up and --front describe mesh files. Name your meshes, or leave them out.")
        else:
            log.info("No meshes were named: using the built-in shapes")
            meshes = MeshLibrary.built_in(settings.shapes_per_class)
        for note in (*meshes.notes, *backgrounds.notes):
            log.warning(note)
        _name_skipped("mesh", meshes.skipped)
        _name_skipped("background", backgrounds.skipped)
        return cls(settings, meshes, backgrounds, _prior(settings, meshes.classes, *observed))

    def planner(self) -> ViewPlanner:
        return ViewPlanner(
            self.settings.buckets,
            self.settings.views,
            class_of=self.meshes.class_of,
            plain=self.meshes.plain,
            backgrounds=len(self.backgrounds),
            seed=self.settings.seed,
        )

    def renderer(self, size: int, gpu: int | None = None) -> Renderer:
        settings = self.settings
        return open_renderer(
            settings.renderer,
            self.meshes,
            self.backgrounds,
            size=size,
            samples=settings.antialiasing,
            gpu=gpu,
        )


def _prior(settings: SceneSettings, classes: Sequence[str], names: Sequence[str], views: np.ndarray) -> np.ndarray:
    indices = class_indices(names, classes)
    missing = [name for index, name in enumerate(classes) if index not in indices]
    if settings.view_prior and len(missing) == len(classes):
        raise InputError(
            f"{settings.view_prior}: has no row for any class of the meshes ({', '.join(classes)}). "
            "Use the same class names in both."
        )
    if settings.view_prior and missing:
        log.warning(f"{settings.view_prior}: no rows for {', '.join(missing)}; their views are uniform")
    if unknown := sorted({name for name, index in zip(names, indices, strict=True) if index < 0}):
        log.warning(f"{settings.view_prior}: leaving out the rows of classes without meshes: {str(unknown)[1:-1]}")
    return settings.buckets.prior(len(classes), indices[indices >= 0], views[indices >= 0])


def _name_skipped(kind: str, skipped: Sequence[str]) -> None:
    if skipped:
        log.warning("\n  ".join([f"Skipped {len(skipped)} unreadable {kind} file(s):", *skipped]))
