"""What a render actor runs: buckets in, labelled images out, with real photos mixed in."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from raypipe.pose.crops import clamp_box, crop
from raypipe.pose.photos import Photos
from raypipe.pose.scene import Scene
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.supply import Batch
from renderers.images import read_rgb

REAL_JITTER = 0.08  # each edge of a photo's box moves by up to this share of its side
DECODERS = 4


@dataclass(frozen=True)
class RealMix:
    """Labelled photos, whose classes all have meshes, and their share of the training samples."""

    photos: Photos
    share: float


class ViewGenerator:
    def __init__(
        self, scene: Scene, size: int, real: RealMix | None, gpu: int | None, factors: tuple[str, ...] = ()
    ) -> None:
        self._scene, self._size, self._real, self._factors = scene, size, real, factors
        self._planner, self._renderer = scene.planner(), scene.renderer(size, gpu)
        if real:
            self._real_classes = real.photos.class_indices(scene.meshes.classes)
            self._decoders = ThreadPoolExecutor(DECODERS)

    def draw(self, stream: Stream, start: int, buckets: np.ndarray, levels: np.ndarray | None = None) -> Batch:
        """`images` (N, size, size, 3) uint8, `classes` (N,) and `angles_deg` (N, 3)."""
        by_factor = {} if levels is None else dict(zip(self._factors, levels.T, strict=False))
        views = self._planner.plan(stream, start, buckets, by_factor)
        classes = self._scene.meshes.class_of[views["mesh"]].astype(np.int64)
        angles = views["angles_deg"].astype(np.float32)
        if self._real is None or stream != Stream.TRAINING:
            return {"images": self._render(views), "classes": classes, "angles_deg": angles}

        # Photos take evenly spaced places in the stream, and are visited in a fresh order each pass.
        photos, seed = self._real.photos, self._scene.settings.seed
        before = np.floor((start + np.arange(len(buckets) + 1)) * self._real.share).astype(np.int64)
        is_real = np.diff(before) > 0
        turns = [divmod(turn, len(photos)) for turn in before[:-1][is_real].tolist()]
        rows = np.array([_order(seed, epoch, len(photos))[place] for epoch, place in turns], np.int64)
        shifts = (2 * uniforms(seed, Stream.REAL, start, len(buckets), 4)[is_real] - 1) * REAL_JITTER
        crops = self._decoders.map(self._crop, [photos] * len(rows), rows, shifts)

        images = np.empty((len(buckets), self._size, self._size, 3), np.uint8)
        images[~is_real] = self._render(views[~is_real])
        for place, pixels in zip(np.flatnonzero(is_real), crops, strict=True):
            images[place] = pixels
        classes[is_real], angles[is_real] = self._real_classes[rows], photos.angles_deg[rows]
        return {"images": images, "classes": classes, "angles_deg": angles, "buckets": np.where(is_real, -1, buckets)}

    def _render(self, views: np.ndarray) -> np.ndarray:
        images = self._renderer.render(views).images
        return images if isinstance(images, np.ndarray) else images.copy_to_host()

    def _crop(self, photos: Photos, row: int, shift: np.ndarray) -> np.ndarray:
        image = read_rgb(photos.images[row])
        box = clamp_box(photos.boxes[row], image.size)
        return crop(image, box + shift * np.tile(box[2:] - box[:2], 2), self._size)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.argsort(uniforms(seed, Stream.REAL_ORDER, epoch * count, count, 1)[:, 0])
