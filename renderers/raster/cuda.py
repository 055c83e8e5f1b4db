"""The rasteriser on a GPU: the same coverage and shading as on the CPU, many views per launch.

Between `_cover_large` and `_colour`, each sample's key holds its inverse depth << 32 | face + 1.
"""

from typing import Any

import numpy as np
from numba import cuda

from renderers.backgrounds import Backgrounds
from renderers.meshes.packed import FACES
from renderers.raster import coverage, lighting, shading
from renderers.raster.coverage import BAND
from renderers.raster.jit import keyed_on_sources, shared
from renderers.raster.lanes import HALF, as_float
from renderers.raster.resident import ResidentMeshes
from renderers.raster.shots import SAMPLE_X, prepare_shots
from renderers.views import MESHES_AT_ONCE, Frames, Meshes, Samples

BLOCK = 128
BLOCKS = 256  # per view, and the least in any launch: Numba warns of fewer than 128
LARGE_BLOCKS = 4096
SHARED_THREADS = 1 << 17  # a mesh with fewer faces shares each face's rows among up to a warp
LARGE = 256  # samples per thread, above which a triangle is queued for a whole block
QUEUE_ROWS = 1 << 20
LAUNCH_KEYS = 1 << 26  # 512 MB

kernel = cuda.jit(cache=True, fastmath=True)


@cuda.jit(device=True, fastmath=True)
def _fill(keys: Any, face: int, corners: Any, top: int, bottom: int, lanes: int, sample_x: Any, size: int) -> None:
    """Every `lanes`th row. Neighbouring threads take neighbouring rows, whose keys share a cache line."""
    triangle = coverage.set_up(corners[0], corners[1], corners[2])
    row = top
    while row < bottom:  # `range` would divide
        start, stop, depth, step = coverage.span(triangle, row, sample_x[row & (len(sample_x) - 1)], size)
        at, key = (row & -BAND) * size + (row & BAND - 1), (depth << 32) + face + 1
        for x in range(start, stop):
            cuda.atomic.max(keys, np.uint32(at + x * BAND), key)
            key += step << 32
        row += lanes


@kernel
@keyed_on_sources
def _cover(shots: Any, words: Any, floats: Any, keys: Any, queue: Any, queued: Any, sample_x: Any, size: int) -> None:
    """Draw a view's small triangles, and add the others to the queue as view, face, piece."""
    view, thread = cuda.blockIdx.y, cuda.blockIdx.x * BLOCK + cuda.threadIdx.x
    shot = shots[view]
    mesh, mesh_floats, log_lanes = words[shot["base"] :], floats[shot["base"] :], shot["log_lanes"]
    lane = thread & (1 << log_lanes) - 1
    face = thread >> log_lanes
    while face < mesh[FACES + 1]:
        corners = coverage.corners_of(mesh, mesh_floats, face)
        for piece in range(1 + shot["clipped"]):
            seen, a, b, c = coverage.visible_piece(shot, corners, piece)
            top, bottom = coverage.rows_of(a, b, c, size, len(sample_x))
            if not seen or top + lane >= bottom:
                continue
            lanes, area = 1 << log_lanes, abs((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])) * HALF
            if area + as_float(bottom - top) > as_float(LARGE * lanes):
                if lane:
                    continue
                place = cuda.atomic.add(queued, 0, 1)
                if place < len(queue):
                    queue[place, 0], queue[place, 1], queue[place, 2] = view, face, piece
                    continue
                lanes = 1
            _fill(keys[view], face, (a, b, c), top + lane, bottom, lanes, sample_x, size)
        face += cuda.gridDim.x * BLOCK >> log_lanes


@kernel
@keyed_on_sources
def _cover_large(
    shots: Any, words: Any, floats: Any, keys: Any, queue: Any, queued: Any, sample_x: Any, size: int
) -> None:
    for place in range(cuda.blockIdx.x, min(queued[0], len(queue)), cuda.gridDim.x):
        view, face, piece = queue[place, 0], queue[place, 1], queue[place, 2]
        shot = shots[view]
        corners = coverage.corners_of(words[shot["base"] :], floats[shot["base"] :], face)
        _, a, b, c = coverage.visible_piece(shot, corners, piece)
        top, bottom = coverage.rows_of(a, b, c, size, len(sample_x))
        _fill(keys[view], face, (a, b, c), top + cuda.threadIdx.x, bottom, BLOCK, sample_x, size)


@shared
def _lit_face(scene: Any, face: Any) -> Any:
    return lighting.light_face(scene, face - 1)


@shared
def _face_at(keys: Any, index: Any) -> Any:
    return np.int32(keys[np.uint32(index)] & 0x7FFFFFFF)


@kernel
@keyed_on_sources
def _colour(
    shots: Any, words: Any, floats: Any, pictures: Any, keys: Any, queued: Any, sample_x: Any, images: Any, covered: Any
) -> None:
    """Shade one pixel, and leave its keys and the queue empty for the next launch."""
    view, size, samples = cuda.blockIdx.y, images.shape[1], len(sample_x)
    pixel = np.uint32(cuda.blockIdx.x * BLOCK + cuda.threadIdx.x)
    if pixel == 0:
        queued[0] = 0
    band = pixel // np.uint32(size * BAND // samples)
    x, y = coverage.pixel_in_band(np.int64(pixel) - np.int64(band) * (size * BAND // samples), np.int64(band), samples)
    if y >= size:
        return
    shot, own, at, last = shots[view], keys[view], np.int64(pixel) * samples, samples - 1
    faces = _face_at(own, at), _face_at(own, at + (1 & last)), _face_at(own, at + (2 & last)), _face_at(own, at + last)
    scene = shot, words[shot["base"] :], floats[shot["base"] :], pictures, as_float(size), as_float(size * samples)
    colour = shading.resolve(scene, _lit_face, scene, faces, x, y, sample_x)
    images[view, y, x, 0], images[view, y, x, 1] = colour & 255, colour >> 8 & 255
    images[view, y, x, 2], covered[view, y, x] = colour >> 16 & 255, colour >> 24
    if faces[0] | faces[1] | faces[2] | faces[3]:
        for sample in range(samples):
            own[np.uint32(at + sample)] = 0


class CudaRasteriser:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, samples: Samples, gpu: int) -> None:
        self._size, self._samples, self._gpu = size, samples, cuda.gpus[gpu]
        with self._gpu:
            self._resident = ResidentMeshes(meshes)
            self._pictures = cuda.to_device(backgrounds.texels)
            self._keys = cuda.device_array((0, -(-size * samples // BAND) * BAND * size), np.int64)
            self._queue = cuda.device_array((QUEUE_ROWS, 3), np.int32), cuda.to_device(np.zeros(1, np.int64))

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
        bases, faces, hulls = zip(*self._resident.hold(views["mesh"].tolist()), strict=True)
        shots = prepare_shots(views, hulls, self._size, self._samples)
        shots["base"], shots["log_lanes"] = bases, np.clip(np.log2(SHARED_THREADS / np.array(faces)), 0, 5)
        scene = cuda.to_device(shots), self._resident.words, self._resident.floats
        sample_x = SAMPLE_X[self._samples]
        _cover[(BLOCKS, len(views)), BLOCK](*scene, self._keys, *self._queue, sample_x, self._size)
        _cover_large[LARGE_BLOCKS, BLOCK](*scene, self._keys, *self._queue, sample_x, self._size)
        blocks = max(-(-self._keys.shape[1] // (self._samples * BLOCK)), BLOCKS)
        _colour[(blocks, len(views)), BLOCK](
            *scene, self._pictures, self._keys, self._queue[1], sample_x, images, covered
        )

    def close(self) -> None:
        del self._resident, self._pictures, self._keys, self._queue
