"""The rasteriser on one CPU core. It reads memory-mapped meshes where they lie."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from renderers.backgrounds import Backgrounds
from renderers.meshes.packed import FACES, VERTICES
from renderers.raster import coverage, shading
from renderers.raster.jit import keyed_on_sources, shared
from renderers.raster.shots import prepare_shots
from renderers.views import Frames, Meshes, Samples

VECTOR = 8
TABLE_ROWS = 4096

# Without reference counting: the kernels allocate nothing.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"}, _nrt=False
)


@intrinsic
def _raise_keys(_: Any, keys: Any, at: Any, key: Any, step: Any, skip: Any, length: Any) -> Any:
    """For i below VECTOR and 0 <= i - skip < length: keys.flat[at + i] = max(itself, key + (i - skip) * step).

    Most spans are a few samples long, where LLVM's own vector loop would fall back to branching on each.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        vector = ir.VectorType(ir.IntType(64), VECTOR)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), VECTOR), None)
        key, step, skip, length = (
            builder.shuffle_vector(
                builder.insert_element(vector(None), x, ir.IntType(32)(0)), vector(None), first_lane
            )
            for x in arguments[2:]
        )
        pointer = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        position = builder.sub(vector(list(range(VECTOR))), skip)
        new = builder.add(key, builder.mul(position, step))
        new = builder.select(builder.icmp_unsigned("<", position, length), new, vector(None))
        old = builder.load(pointer, align=8)
        builder.store(builder.select(builder.icmp_signed(">", new, old), new, old), pointer, align=8)

    return numba.void(keys, *[numba.int64] * 5), generate


@shared
def _fill(shot: Any, keys: np.ndarray, size: int, face: int, a: Any, b: Any, c: Any) -> None:
    top, bottom = coverage.rows_of(a, b, c, len(keys))
    if top == bottom:
        return
    triangle = coverage.set_up(a, b, c)
    for row in range(top, bottom):
        start, stop, key, step = coverage.span(triangle, row, shot["sample_x"][row & 3], size, face)
        x = start & -VECTOR
        while True:
            _raise_keys(keys, row * keys.shape[1] + x, key, step, start - x, stop - start)
            x += VECTOR
            if x >= stop:
                break


@kernel
@keyed_on_sources
def _cover(
    shot: Any, words: np.ndarray, floats: np.ndarray, screen: np.ndarray, keys: np.ndarray, size: int
) -> None:
    if shot["clipped"]:
        for face in range(words[FACES + 1]):
            p, q, r = coverage.corners_of(words, floats, 0, face)
            for piece in range(2):
                seen, a, b, c = coverage.visible_piece(shot, p, q, r, piece)
                if seen:
                    _fill(shot, keys, size, face, a, b, c)
        return
    for vertex in range(words[VERTICES + 1]):
        point = coverage.project(shot, coverage.vertex_at(words, floats, 0, vertex))
        screen[vertex, 0], screen[vertex, 1], screen[vertex, 2] = coverage.on_screen(shot, point)
    for face in range(words[FACES + 1]):
        at = coverage.row_of(words, 0, FACES, face, 3)
        i, j, k = np.uint32(words[at]), np.uint32(words[at + 1]), np.uint32(words[at + 2])
        a = screen[i, 0], screen[i, 1], screen[i, 2]
        b = screen[j, 0], screen[j, 1], screen[j, 2]
        c = screen[k, 0], screen[k, 1], screen[k, 2]
        _fill(shot, keys, size, face, a, b, c)


@kernel
@keyed_on_sources
def _colour(
    shot: Any,
    words: np.ndarray,
    floats: np.ndarray,
    pictures: np.ndarray,
    planes: np.ndarray,
    tags: np.ndarray,
    keys: np.ndarray,
    image: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Shade every pixel, and leave the keys cleared for the next view."""
    size = len(image)
    samples = len(keys) // size
    scene = shot, words, floats, pictures, 0
    for slot in range(len(tags)):
        tags[slot, shading.FACE] = -1
    for y in range(size):
        for x in range(size):
            image[y, x, 0], image[y, x, 1], image[y, x, 2], covered[y, x] = shading.resolve(
                scene, (planes, tags), keys, x, y, samples
            )
        for row in range(y * samples, (y + 1) * samples):
            for x in range(size):
                keys[row, x] = 0


class CpuRasteriser:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, samples: Samples) -> None:
        self._meshes, self._pictures, self._size, self._samples = meshes, backgrounds.texels, size, samples
        # Rows start on cache lines and end in a spare vector, which an empty span at the edge touches.
        rows, stride = size * samples, (size // VECTOR + 1) * VECTOR
        memory = np.zeros(rows * stride + VECTOR, np.int64)
        start = -memory.ctypes.data // memory.itemsize % VECTOR
        self._keys = memory[start : start + rows * stride].reshape(rows, stride)
        self._planes = np.empty((TABLE_ROWS, shading.PLANE_COLUMNS), np.float32)
        self._tags = np.empty((TABLE_ROWS, shading.TAG_COLUMNS), np.int64)

    def render(self, views: np.ndarray) -> Frames:
        size = self._size
        meshes = [self._meshes[index] for index in views["mesh"].tolist()]
        frames = Frames.empty(len(views), size)
        shots = prepare_shots(views, meshes, size, self._samples)
        screen = np.empty((max((len(mesh.vertices) for mesh in meshes), default=0), 3), np.float32)
        for shot, mesh, image, covered in zip(shots, meshes, frames.images, frames.coverage, strict=True):
            words, floats = mesh.words, mesh.words.view(np.float32)
            _cover(shot, words, floats, screen, self._keys, size)
            _colour(shot, words, floats, self._pictures, self._planes, self._tags, self._keys, image, covered)
        return frames

    def close(self) -> None:
        """There is nothing to release."""
