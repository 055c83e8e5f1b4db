"""The rasteriser on a GPU: the same coverage and shading as on the CPU, a whole batch per launch."""

from typing import Any

import numpy as np
from numba import cuda

from renderers.backgrounds import Backgrounds
from renderers.meshes.packed import FACES, PackedMesh
from renderers.raster import coverage, filtering, shading
from renderers.raster.jit import keyed_on_sources
from renderers.raster.shading import PLANE_COLUMNS, TAG_COLUMNS
from renderers.raster.shots import SAMPLE_X, prepare_shots
from renderers.views import MESHES_AT_ONCE, Frames, Meshes, Samples

BLOCK = 128
THREADS_PER_VIEW = 1 << 16  # a mesh with fewer faces spreads each face's rows over several threads
LAUNCH_KEYS = 1 << 26  # 512 MB
RESIDENT_SHARE = 0.2  # of the card, for meshes; beyond it they are dropped and loaded again as needed

kernel = cuda.jit(cache=True, fastmath=True)


@kernel
@keyed_on_sources
def _cover(shots: Any, blocks: Any, words: Any, floats: Any, keys: Any, sample_x: Any, size: int) -> None:
    """A row of `blocks` is a view, the block's number within it, and log2 of the threads per face."""
    view, block, log_lanes = (
        blocks[cuda.blockIdx.x, 0],
        blocks[cuda.blockIdx.x, 1],
        blocks[cuda.blockIdx.x, 2],
    )
    shot, samples = shots[view], len(sample_x)
    thread = np.int64(block) * BLOCK + cuda.threadIdx.x
    face, lanes = thread >> log_lanes, 1 << log_lanes
    if face >= words[shot["base"] + FACES + 1]:
        return
    p, q, r = coverage.corners_of(words, floats, shot["base"], face)
    for piece in range(2):
        seen, a, b, c = coverage.visible_piece(shot, p, q, r, piece)
        if not seen:
            return
        top, bottom = coverage.rows_of(a, b, c, size * samples)
        triangle = coverage.set_up(a, b, c)
        for row in range(top + (thread & (lanes - 1)), bottom, lanes):
            start, stop, depth = coverage.span(triangle, row, sample_x[row & (samples - 1)], size)
            for x in range(start, stop):
                key = coverage.key_of(np.int64(depth) + (x - start) * coverage.depth_step(triangle), face)
                cuda.atomic.max(keys, (view, coverage.key_at(row, x, size)), key)


@kernel
@keyed_on_sources
def _colour(
    shots: Any, words: Any, floats: Any, pictures: Any, keys: Any, sample_x: Any, images: Any, covered: Any
) -> None:
    """Shade one pixel, and leave its keys cleared for the next launch."""
    view, size = cuda.blockIdx.y, images.shape[1]
    y, x = divmod(cuda.blockIdx.x * BLOCK + cuda.threadIdx.x, size)
    if y >= size:
        return
    shot = shots[view]
    table = cuda.local.array((1, PLANE_COLUMNS), np.float32), cuda.local.array((1, TAG_COLUMNS), np.int64)
    table[1][0, shading.FACE] = -1
    log_side = np.int64(shot["backdrop_log_side"])
    across, down = filtering.in_backdrop(shot, 0, x), filtering.in_backdrop(shot, 1, y)
    behind = filtering.bilinear(pictures, shot["backdrop"], log_side, log_side, across, down)
    scene, at = (shot, words, floats, pictures, shot["base"]), coverage.key_at(y * len(sample_x), x, size)
    pixel = shading.resolve(scene, table, keys[view], at, x, y, sample_x, behind)
    images[view, y, x, 0], images[view, y, x, 1], images[view, y, x, 2], covered[view, y, x] = pixel
    for sample in range(len(sample_x)):
        keys[view, at + sample] = 0


class ResidentMeshes:
    """One array on the GPU, to which meshes are appended as views ask for them."""

    words: Any
    floats: Any

    def __init__(self) -> None:
        self._bases: dict[int, int] = {}
        self._used = 0
        self._most_words = RESIDENT_SHARE * min(cuda.current_context().get_memory_info().total, 2**40) / 4
        self._allocate(1)

    def _allocate(self, capacity: int) -> None:
        self.words = self.floats = None  # let go of the old array first
        self.words = cuda.device_array(capacity, np.int32)
        self.floats = self.words.view(np.float32)

    def bases(self, meshes: dict[int, PackedMesh]) -> dict[int, int]:
        """Where each mesh starts in `words`, after uploading those that are not there."""
        needed = self._used + sum(len(mesh.words) for index, mesh in meshes.items() if index not in self._bases)
        if needed > len(self.words):
            self._bases, self._used = {}, 0
            batch = sum(len(mesh.words) for mesh in meshes.values())
            capacity = max(batch, int(min(2 * needed, self._most_words)))
            if capacity > len(self.words):
                self._allocate(capacity)
        for index, mesh in meshes.items():
            if index not in self._bases:
                self.words[self._used : self._used + len(mesh.words)].copy_to_device(mesh.words)
                self._bases[index] = self._used
                self._used += len(mesh.words)
        return self._bases


class CudaRasteriser:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, samples: Samples, gpu: int) -> None:
        self._meshes, self._size, self._samples, self._gpu = meshes, size, samples, cuda.gpus[gpu]
        with self._gpu:
            self._resident = ResidentMeshes()
            self._pictures = cuda.to_device(backgrounds.texels)
            self._keys = cuda.device_array((0, coverage.key_count(size, samples)), np.int64)

    def render(self, views: np.ndarray) -> Frames:
        size = self._size
        per_launch = max(1, min(LAUNCH_KEYS // self._keys.shape[1], len(views), MESHES_AT_ONCE))
        with self._gpu:
            if len(self._keys) < per_launch:
                self._keys = cuda.to_device(np.zeros((per_launch, self._keys.shape[1]), np.int64))
            images = cuda.device_array((len(views), size, size, 3), np.uint8)
            covered = cuda.device_array((len(views), size, size), np.uint8)
            for start in range(0, len(views), per_launch):
                part = slice(start, start + per_launch)
                self._launch(views[part], images[part], covered[part])
            cuda.synchronize()
        return Frames(images, covered)

    def _launch(self, views: np.ndarray, images: Any, covered: Any) -> None:
        indices = views["mesh"].tolist()
        meshes = {index: self._meshes[index] for index in indices}
        shots = prepare_shots(views, [meshes[index] for index in indices], self._size, self._samples)
        bases = self._resident.bases(meshes)
        shots["base"] = [bases[index] for index in indices]

        faces = np.array([meshes[index].words[FACES + 1] for index in indices], np.int64)
        most_lanes = np.log2(self._size * self._samples)
        log_lanes = np.clip(np.log2(THREADS_PER_VIEW / faces), 3, max(most_lanes, 3)).astype(np.int64)
        counts = -(-(faces << log_lanes) // BLOCK)
        view = np.repeat(np.arange(len(views)), counts)
        within = np.arange(len(view)) - (np.cumsum(counts) - counts)[view]
        blocks = cuda.to_device(np.column_stack([view, within, log_lanes[view]]).astype(np.int32))

        shots, words, floats = cuda.to_device(shots), self._resident.words, self._resident.floats
        sample_x = SAMPLE_X[self._samples]
        _cover[len(blocks), BLOCK](shots, blocks, words, floats, self._keys, sample_x, self._size)
        _colour[(-(-(self._size**2) // BLOCK), len(views)), BLOCK](
            shots, words, floats, self._pictures, self._keys, sample_x, images, covered
        )

    def close(self) -> None:
        del self._resident, self._pictures, self._keys
