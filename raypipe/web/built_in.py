"""A stand-in for web images: renders of the built-in shapes, with imbalance and both kinds of noise planted."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from PIL import Image

from raypipe.pose.buckets import BucketGrid
from raypipe.pose.planner import Randomisation, ViewPlanner
from raypipe.randomness import Stream
from raypipe.web.columns import Role
from raypipe.web.lists import read_list
from raypipe.web.sources import ImageSource
from renderers.backends import open_renderer
from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.meshes.library import MeshLibrary
from renderers.storage import atomic_write, cache_folder, digest, source_digest

SIZE = 96
SHAPES = 14
IMBALANCE = 8  # the largest class over the smallest
SWAPPED = 0.2  # shown under a random label
OUTSIDE = 0.1  # show only scenery


def built_in_data(count: int) -> Path:
    """A folder of Parquet shards. The validation shard has true labels, and shapes of its own."""
    folder = cache_folder(f"built-in-web/{digest(count, source_digest(__file__))}")
    for name, rows, noisy in (("train", count, True), ("val", max(60, count // 10), False)):
        file = folder / f"{name}.parquet"
        if not file.exists():
            with FileLock(folder / ".lock"):  # a node's readers start together
                if not file.exists():
                    with atomic_write(file) as partial:
                        pq.write_table(_draw(rows, noisy=noisy), partial)
    return folder


@dataclass(frozen=True)
class BuiltInImages:
    """A source that names no file, so that each node draws the images into its own cache."""

    count: int
    role: Role

    def read(self, rows: np.ndarray) -> list[bytes | InputError]:
        return _source(built_in_data(self.count), self.role).read(rows)

    def name(self, row: int) -> str:
        return _source(built_in_data(self.count), self.role).name(row)


@functools.cache
def _source(folder: Path, role: Role) -> ImageSource:
    return read_list(str(folder), role).source


def _draw(count: int, *, noisy: bool) -> pa.Table:
    meshes, backgrounds, grid = MeshLibrary.built_in(SHAPES, first=0 if noisy else SHAPES), Backgrounds(), BucketGrid()
    rng, names = np.random.default_rng(int(noisy)), np.array([*meshes.classes, ""])
    shares = np.geomspace(IMBALANCE if noisy else 1, 1, len(meshes.classes))
    shown, other = rng.choice(len(shares), (2, count), p=shares / shares.sum())
    randomisation = Randomisation(crop="square", jitter=0.06, repaint=0.3)
    planner = ViewPlanner(
        grid, randomisation, class_of=meshes.class_of, plain=meshes.plain, backgrounds=len(backgrounds), seed=0
    )
    buckets = shown * grid.per_class + rng.integers(grid.per_class, size=count)
    views = planner.plan(Stream.TRAINING if noisy else Stream.TEST, 0, buckets)
    fate = rng.random(count) if noisy else np.ones(count)
    labels = np.where(fate < SWAPPED + OUTSIDE, other, shown)
    shown[fate < OUTSIDE] = -1
    views["margins"][fate < OUTSIDE] = (-5, -5, 6, 6)  # the crop misses the object

    renderer, encoded = open_renderer("raster", meshes, backgrounds, size=SIZE), []
    for start in range(0, count, 256):
        for pixels in renderer.render(views[start : start + 256]).images:
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
            encoded.append(file.getvalue())
    return pa.table({"image": encoded, "label": names[labels], "shown": names[shown]})
