"""`raypipe render`: views written as a folder of images, masks and labels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from raypipe.pose.planner import ViewPlanner
from raypipe.pose.scene import Scene
from raypipe.pose.settings import SceneSettings
from raypipe.randomness import Stream, uniforms
from raypipe.runs.progress import counter
from raypipe.sampleahead.policy import draw_buckets
from raypipe.tables import write_table
from renderers.errors import InputError
from renderers.framing import frame
from renderers.views import MAX_SIZE, Renderer

BATCH_PIXELS = 1 << 22
JPEG_QUALITY = 95
COLUMNS = ("image", "class", "azimuth", "elevation", "tilt", "mesh", "distance", "fx", "fy", "cx", "cy")


class RenderSettings(SceneSettings):
    size: int = Field(default=299, ge=1, le=MAX_SIZE)
    azimuth: float | None = None  # each angle that is set is the same in every view
    elevation: Annotated[float, Field(ge=-90, le=90)] | None = None
    tilt: float | None = None


class DatasetSettings(RenderSettings):
    count: int = Field(default=100, ge=1)
    layers: tuple[Literal["mask"], ...] = ("mask",)
    format: Literal["folder"] = "folder"


def plan_views(scene: Scene, planner: ViewPlanner, settings: RenderSettings, start: int, count: int) -> np.ndarray:
    """Views from the prior, with no steering."""
    buckets = draw_buckets(scene.prior, uniforms(settings.seed, Stream.BUCKETS, start, count, 1)[:, 0])
    views = planner.plan(Stream.TRAINING, start, buckets)
    for column, angle in enumerate((settings.azimuth, settings.elevation, settings.tilt)):
        if angle is not None:
            views["angles_deg"][:, column] = angle
    views["angles_deg"][:, 0] %= 360
    return views


def write_dataset(settings: DatasetSettings, out: Path) -> Path:
    """Returns the table of labels, which appears last."""
    folders, labels = [out / name for name in dict.fromkeys(("images", *settings.layers))], out / "labels.csv"
    for path in (labels, *folders):
        if path.exists():
            raise InputError(f"{path} already exists, and is never overwritten. Name another folder with --out.")
    if out.resolve() in settings.meshes:
        raise InputError(
            f"{out} holds the meshes, and new folders in it would be taken for classes. Name another --out."
        )
    scene = Scene.open(settings)
    with closing(scene.renderer(settings.size)) as renderer, ThreadPoolExecutor() as writers:
        for folder in folders:
            folder.mkdir(parents=True)
        write_table(labels, COLUMNS, _write_views(scene, settings, renderer, writers, out))
    return labels


def _write_views(
    scene: Scene, settings: DatasetSettings, renderer: Renderer, writers: ThreadPoolExecutor, out: Path
) -> Iterator[tuple]:
    """Yields each view's labels. One batch is encoded while the next is drawn."""

    def save(stem: str, image: np.ndarray, coverage: np.ndarray) -> None:
        Image.fromarray(image).save(out / "images" / f"{stem}.jpg", quality=JPEG_QUALITY)
        if "mask" in settings.layers:
            Image.fromarray((coverage > 127) * np.uint8(255)).save(out / "mask" / f"{stem}.png", compress_level=1)

    planner, meshes = scene.planner(), scene.meshes
    step, show = min(256, max(1, BATCH_PIXELS // settings.size**2)), counter("Rendered {done} of {total} views")
    saving: Iterator[None] = iter(())
    for start in range(0, settings.count, step):
        views = plan_views(scene, planner, settings, start, min(step, settings.count - start))
        frames = renderer.render(views)
        stems = [f"{start + row:07d}" for row in range(len(views))]
        list(saving)
        saving = writers.map(save, stems, frames.images, frames.coverage)
        cameras = frame(views, [meshes[index] for index in views["mesh"]], settings.size)
        for stem, view, focal, centre in zip(stems, views, cameras.focal, cameras.centre, strict=True):
            name, kind = meshes.names[view["mesh"]], meshes.classes[meshes.class_of[view["mesh"]]]
            yield (f"images/{stem}.jpg", kind, *view["angles_deg"], name, view["distance"], *focal, *centre)
        show(start + len(views), settings.count)
    list(saving)
