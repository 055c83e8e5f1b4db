"""The rasteriser on one CPU core. It reads memory-mapped meshes where they lie."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from renderers.backgrounds import LOG_SIDE, Backgrounds
from renderers.meshes.packed import FACES, VERTICES
from renderers.raster import coverage, filtering, shading
from renderers.raster.coverage import BAND
from renderers.raster.jit import keyed_on_sources, shared
from renderers.raster.shots import SAMPLE_X, prepare_shots
from renderers.views import MAX_SIZE, MESHES_AT_ONCE, Frames, Meshes, Samples

MAX_ROWS = 4 * MAX_SIZE + 16
TABLE_ROWS = 4096

# Without reference counting: the kernels allocate nothing.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"}, _nrt=False)


@intrinsic
def _fill_band(_: Any, keys: Any, at: Any, spans: Any, row: Any, first_key: Any, step: Any) -> Any:
    """Raise `keys[at:]`, a band, to the spans of its rows: a vector per column, with no branch per row.

    `spans` has the starts, stops and depths of sample rows. LLVM does not vectorise this form by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        keys, at, spans, row, first_key, step = arguments
        keys, spans = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2))
        narrow, wide = ir.IntType(32), ir.IntType(64)
        narrows, wides = ir.VectorType(narrow, BAND), ir.VectorType(wide, BAND)

        def pointer(array: Any, index: Any, vector: Any) -> Any:
            return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def spread(value: Any) -> Any:
            first = builder.insert_element(wides(None), value, narrow(0))
            return builder.shuffle_vector(first, first, narrows(None))

        starts, stops, depths = (
            builder.load(pointer(spans, builder.add(row, wide(part * MAX_ROWS)), narrows), align=4) for part in range(3)
        )
        left = builder.sext(call(f"llvm.vector.reduce.smin.v{BAND}i32", narrow, starts), wide)
        right = builder.sext(call(f"llvm.vector.reduce.smax.v{BAND}i32", narrow, stops), wide)
        starts, stops, depths = (builder.sext(part, wides) for part in (starts, stops, depths))
        with cgutils.for_range_slice(builder, left, right, wide(1)) as (x, _):
            along = builder.sub(spread(x), starts)
            depth = builder.add(depths, builder.mul(along, spread(step)))
            key = builder.add(builder.shl(depth, wides(32)), spread(first_key))
            inside = builder.and_(
                builder.icmp_signed(">=", along, wides(0)), builder.icmp_signed("<", spread(x), stops)
            )
            column = pointer(keys, builder.add(at, builder.mul(x, wide(BAND))), wides)
            old = builder.load(column, align=8)
            builder.store(builder.select(inside, call(f"llvm.smax.v{BAND}i64", wides, key, old), old), column, align=8)

    return numba.void(keys, numba.int64, spans, *[numba.int64] * 3), generate


@shared
def _fill(target: Any, face: int, a: Any, b: Any, c: Any) -> None:
    keys, spans, row_x, size = target
    top, bottom = coverage.rows_of(a, b, c, len(row_x) - BAND)
    if top == bottom:
        return
    triangle = coverage.set_up(a, b, c)
    first = np.uint32(top & -BAND)
    bands = np.uint32((bottom - first + BAND - 1) // BAND)
    for index in range(bands * BAND):
        row = np.int32(first + index)
        start, stop, depth = coverage.span(triangle, row, row_x[first + index], size)
        used = (top <= row) & (row < bottom) & (start < stop)
        spans[index] = start if used else np.int32(size)
        spans[MAX_ROWS + index] = stop if used else np.int32(0)
        spans[2 * MAX_ROWS + index] = np.int32(depth)
    for band in range(bands):
        at = coverage.key_at(first + band * BAND, 0, size)
        _fill_band(keys, at, spans, band * BAND, coverage.key_of(0, face), coverage.depth_step(triangle))


@kernel
@keyed_on_sources
def _cover(shot: Any, words: np.ndarray, floats: np.ndarray, screen: np.ndarray, target: Any) -> None:
    if shot["clipped"]:
        for face in range(words[FACES + 1]):
            p, q, r = coverage.corners_of(words, floats, 0, face)
            for piece in range(2):
                seen, a, b, c = coverage.visible_piece(shot, p, q, r, piece)
                if seen:
                    _fill(target, face, a, b, c)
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
        _fill(target, face, a, b, c)


@kernel
@keyed_on_sources
def _colour(scene: Any, table: Any, keys: np.ndarray, sample_x: Any, scratch: Any, frame: Any) -> None:
    """Shade every pixel, and leave the keys cleared for the next view."""
    shot, pictures = scene[0], scene[3]
    (image, covered), (across, filtered) = frame, scratch
    size, samples, log_side = len(image), len(sample_x), np.int64(shot["backdrop_log_side"])
    for slot in range(TABLE_ROWS):
        table[1][slot, shading.FACE] = -1
    for x in range(size):
        across[x] = filtering.in_backdrop(shot, 0, x)
    first, last = min(across[0], across[-1]) >> 8, max(across[0], across[-1]) >> 8
    for y in range(size):
        # The background is filtered a row at a time, which vectorises and streams from memory.
        down = filtering.in_backdrop(shot, 1, y)
        for x in range(np.uint32(first), np.uint32(min(last + 2, 1 << log_side))):
            filtered[x] = filtering.column(pictures, shot["backdrop"], log_side, log_side, x, down)
        for x in range(size):
            left = np.uint32(across[x] >> 8)
            behind = filtering.blend(filtered[left], filtered[left + 1], across[x])
            at = coverage.key_at(y * samples, x, size)
            pixel = shading.resolve(scene, table, keys, at, x, y, sample_x, behind)
            image[y, x, 0], image[y, x, 1], image[y, x, 2], covered[y, x] = pixel
            for sample in range(samples):
                keys[np.uint64(at + sample)] = 0


class CpuRasteriser:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, samples: Samples) -> None:
        self._meshes, self._pictures, self._size, self._samples = meshes, backgrounds.texels, size, samples
        memory = np.zeros(coverage.key_count(size, samples) + BAND, np.int64)
        self._keys = memory[-memory.ctypes.data // memory.itemsize % BAND :]  # columns on cache lines
        row_x = np.resize(SAMPLE_X[samples], size * samples + BAND)
        self._target = self._keys, np.empty(3 * MAX_ROWS, np.int32), row_x, size
        self._table = (
            np.empty((TABLE_ROWS, shading.PLANE_COLUMNS), np.float32),
            np.empty((TABLE_ROWS, shading.TAG_COLUMNS), np.int64),
        )
        self._scratch = np.zeros(size, np.int64), np.zeros((1 << LOG_SIDE) + 1, np.int64)

    def render(self, views: np.ndarray) -> Frames:
        frames = Frames.empty(len(views), self._size)
        for start in range(0, len(views), MESHES_AT_ONCE):
            part = slice(start, start + MESHES_AT_ONCE)
            meshes = [self._meshes[index] for index in views["mesh"][part].tolist()]
            shots = prepare_shots(views[part], meshes, self._size, self._samples)
            screen = np.empty((max(mesh.words[VERTICES + 1] for mesh in meshes), 3), np.float32)
            for shot, mesh, *frame in zip(shots, meshes, frames.images[part], frames.coverage[part], strict=True):
                words, floats = mesh.words, mesh.words.view(np.float32)
                _cover(shot, words, floats, screen, self._target)
                scene = shot, words, floats, self._pictures, 0
                _colour(scene, self._table, self._keys, SAMPLE_X[self._samples], self._scratch, tuple(frame))
        return frames

    def close(self) -> None:
        """There is nothing to release."""
