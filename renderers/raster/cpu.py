"""The rasteriser on one CPU core, 16 faces, samples or pixels at a time. It reads mapped meshes where they lie.

A view is drawn band by band, so that its samples never leave the core's cache.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import uint64

from renderers.backgrounds import Backgrounds
from renderers.meshes.packed import FACES, LOOK_WORDS, LOOKS, PackedMesh
from renderers.raster import coverage, lighting, shading
from renderers.raster.coverage import BAND
from renderers.raster.jit import keyed_on_sources, shared, shared_call
from renderers.raster.lanes import as_float, bits_of, pick, take
from renderers.raster.shots import SAMPLE_X, prepare_shots
from renderers.raster.vectors import (
    WIDTH,
    append,
    lane_numbers,
    least,
    load,
    load_fields,
    prefetch,
    store,
    store_rows,
    take_rows,
)
from renderers.views import MESHES_AT_ONCE, Frames, Meshes, Samples

COLUMNS_AT_ONCE = 4
SHORT = 4  # sample rows; a multiple of the samples in a pixel
BANDS_PER_STRIP = 8  # triangles are sifted for a strip, and those again for each of its bands
LIT_FACES = 1024  # kept from band to band

# Without reference counting: the kernel allocates nothing.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)


class Band(NamedTuple):
    """Between `_cover` and `_colour`, `depths` and `faces` hold what each of the band's samples sees."""

    depths: np.ndarray
    faces: np.ndarray
    spans: np.ndarray  # for 16 triangles: starts, stops, depths at column 0, and four scalars
    pixels: np.ndarray
    sample_x: np.ndarray  # of each row


class Triangles(NamedTuple):
    table: np.ndarray  # 16 words a row: `coverage.set_up`, the rows that it covers, its face + 1
    numbers: np.ndarray  # (3, N) rows of the table: those in the view, in the strip, in the band
    rows: np.ndarray  # (3, N) for each of these, top | bottom << 16


class LitFaces(NamedTuple):
    """The faces that were seen lately. Face + 1 = 0 has slot 0, which is never filled."""

    slots: np.ndarray  # by face + 1, or 0
    faces: np.ndarray  # by slot
    lit: np.ndarray  # by slot, the rows of `light_face`
    mapping: np.ndarray
    sighted: np.ndarray


@shared
def _may_cover(triangle: Any, top: Any, bottom: Any, sample_x: np.ndarray, size: int) -> Any:
    """False for a short triangle that covers no sample, which most do in a fine mesh or a small frame."""
    may = bottom - top > SHORT
    for index in range(SHORT):
        row = top + (index - top & SHORT - 1)
        start, stop, _, _ = coverage.span(triangle, row, sample_x[index], size)
        may = may | (start < stop) & (row < bottom)
    return may


@shared_call
def _set_up(scene: Any, triangles: Triangles, sample_x: np.ndarray, size: int, samples: int) -> int:
    """Fill the table with the triangles that may cover a sample, in order, and count them."""
    shot, words, floats = scene[:3]
    faces, count = words[FACES + 1], 0
    for first in range(0, faces, WIDTH):
        face = first + lane_numbers()
        corners = coverage.corners_of(words, floats, min(face, faces - 1))
        for piece in range(1 + shot["clipped"]):
            seen, a, b, c = coverage.visible_piece(shot, corners, piece)
            (top, bottom), triangle = coverage.rows_of(a, b, c, size, samples), coverage.set_up(a, b, c)
            seen = seen & (face < faces) & _may_cover(triangle, top, bottom, sample_x, size)
            store_rows(triangles.table, count * WIDTH, triangle + (top, bottom, face + 1), seen)
            store(triangles.numbers[0], count, count + lane_numbers())
            count = append(triangles.rows[0], count, top | bottom << 16, seen)
    return count


@shared
def _sift(triangles: Triangles, level: int, count: int, top: int, bottom: int) -> int:
    """Pass the triangles that reach these sample rows on to the next level, and count them."""
    kept = 0
    for at in range(0, count, WIDTH):
        rows = load(triangles.rows[level], at)
        inside = (rows & 0xFFFF < bottom) & (rows >> 16 > top) & (lane_numbers() < count - at)
        append(triangles.rows[level + 1], kept, rows, inside)
        kept = append(triangles.numbers[level + 1], kept, load(triangles.numbers[level], at), inside)
    return kept


@shared_call
def _cover(triangles: Triangles, count: int, band: Band, top: int, size: int) -> None:
    """Spans are found for several triangles before any is filled, so that no branch waits for arithmetic."""
    table, spans, row = triangles.table, band.spans, top + lane_numbers()
    for first in range(0, count, WIDTH):
        several = min(WIDTH, count - first)
        for index in range(several):
            at, out = take(triangles.numbers[2], first + index) * WIDTH, index * 4 * BAND
            prefetch(table, take(triangles.numbers[2], first + index + WIDTH) * WIDTH)
            t = table[uint64(at) :]
            triangle = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9]
            start, stop, depth, step = coverage.span(triangle, row, load(band.sample_x, 0), size)
            used = (row >= bits_of(t[10])) & (row < bits_of(t[11])) & (start < stop)
            start, stop = pick(used, start, size), pick(used, stop, 0)
            store(spans, out, start)
            store(spans, out + BAND, stop)
            store(spans, out + 2 * BAND, depth - start * step)
            more = spans[uint64(out + 3 * BAND) :]
            more[0], more[1], more[2], more[3] = least(start), ~least(stop ^ -1), step, bits_of(t[12])
        for index in range(several):
            _fill(band, index * 4 * BAND)


@shared
def _fill(band: Band, at: int) -> None:
    start, stop, more = load(band.spans, at), load(band.spans, at + BAND), band.spans[uint64(at + 3 * BAND) :]
    x, right, step, face = np.int64(more[0]), more[1], more[2], more[3]
    depth, column = load(band.spans, at + 2 * BAND) + x * step, start * 0 + x
    while x < right:
        for _ in range(COLUMNS_AT_ONCE):
            old = load(band.depths, x * BAND)
            nearer = (column >= start) & (column < stop) & (depth >= old)
            store(band.depths, x * BAND, pick(nearer, depth, old))
            store(band.faces, x * BAND, pick(nearer, face, load(band.faces, x * BAND)))
            x, column, depth = x + 1, column + 1, depth + step


@shared
def _forget(known: LitFaces, count: int) -> None:
    for slot in range(1, count):
        known.slots[uint64(known.faces[slot])] = 0


@shared_call
def _light(scene: Any, band: Band, known: LitFaces, count: int, size: int) -> int:
    """Give each face in the band a slot, of which `count` are in use. Returns the new count."""
    if count > LIT_FACES:
        _forget(known, count)
        count = 1
    words, sighted, left, fresh = scene[1], 0, lane_numbers() * 0, count
    for x in range(size):
        face = load(band.faces, x * BAND)
        above = load(band.faces, x * BAND - 1)  # at x = 0 it starts with the zero that `_aligned` leaves
        sighted, left = append(known.sighted, sighted, face, (face > 0) & (face != left) & (face != above)), face
    for index in range(sighted):
        seen = known.sighted[index]
        slot = take(known.slots, seen)
        known.faces[uint64(count)], known.slots[uint64(seen)] = seen, max(slot, count * (slot == 0))
        count += slot == 0
        prefetch(words, coverage.row_of(words, FACES, seen - 1, 3))
        prefetch(words, coverage.row_of(words, LOOKS, seen - 1, LOOK_WORDS))
    for first in range(fresh, count, WIDTH):
        slots = first + lane_numbers()
        lit, mapping = lighting.light_face(scene, take(known.faces, min(slots, count - 1)) - 1)
        store_rows(known.lit, first * WIDTH, lit, slots < count)
        store_rows(known.mapping, first * WIDTH, mapping, slots < count)
    return count


@shared
def _lit_face(known: LitFaces, face: Any) -> Any:
    slot = take(known.slots, face)
    lit = take_rows(known.lit, slot)
    return lit[:14] + (bits_of(lit[14]), pick(face > 0, bits_of(lit[15]), -1)), take_rows(known.mapping, slot)


@shared_call
def _colour(scene: Any, band: Band, known: LitFaces, number: int, sample_x: Any, size: int) -> None:
    """Shade a band into `band.pixels`, and leave its samples empty."""
    samples = len(sample_x)
    for first in range(0, size * BAND // samples, WIDTH):
        x, y = coverage.pixel_in_band(first + lane_numbers(), number, samples)
        faces = load_fields(band.faces, first * samples, sample_x)
        store(band.pixels, first, shading.resolve(scene, _lit_face, known, faces, x, y, sample_x))
        for sample in range(samples):
            store(band.faces, first * samples + sample * WIDTH, 0)
            store(band.depths, first * samples + sample * WIDTH, 0)


@shared_call
def _write(pixels: np.ndarray, number: int, sample_x: Any, image: np.ndarray, covered: np.ndarray) -> None:
    rows = BAND // len(sample_x)
    for y in range(number * rows, min((number + 1) * rows, len(image))):
        source, colours, alphas = pixels[y - number * rows :], image[y], covered[y]
        for x in range(len(image)):
            pixel = source[uint64(x * rows)]
            colours[uint64(3 * x)], colours[uint64(3 * x + 1)] = pixel, pixel >> 8
            colours[uint64(3 * x + 2)], alphas[x] = pixel >> 16, pixel >> 24


@kernel
@keyed_on_sources
def _draw(
    shot: Any, words: Any, floats: Any, pictures: Any, scratch: Any, sample_x: Any, image: Any, covered: Any
) -> None:
    band, triangles, known = Band(*scratch[0]), Triangles(*scratch[1]), LitFaces(*scratch[2])
    size, samples = len(image), len(sample_x)
    scene = shot, words, floats, pictures, as_float(size), as_float(size * samples)
    in_view, in_strip, slots = _set_up(scene, triangles, band.sample_x, size, samples), 0, 1
    for number, top in enumerate(range(0, size * samples, BAND)):
        if number % BANDS_PER_STRIP == 0:
            in_strip = _sift(triangles, 0, in_view, top, top + BANDS_PER_STRIP * BAND)
        _cover(triangles, _sift(triangles, 1, in_strip, top, top + BAND), band, top, size)
        slots = _light(scene, band, known, slots, size)
        _colour(scene, band, known, number, sample_x, size)
        _write(band.pixels, number, sample_x, image, covered)
    _forget(known, slots)


@kernel
@keyed_on_sources
def _trace(shot: Any, words: Any, floats: Any, scratch: Any, faces: Any) -> None:
    band, triangles = Band(*scratch[0]), Triangles(*scratch[1])
    height, width = faces.shape
    in_view, in_strip = _set_up((shot, words, floats), triangles, band.sample_x, max(height, width), 1), 0
    for number, top in enumerate(range(0, height, BAND)):
        if number % BANDS_PER_STRIP == 0:
            in_strip = _sift(triangles, 0, in_view, top, top + BANDS_PER_STRIP * BAND)
        _cover(triangles, _sift(triangles, 1, in_strip, top, top + BAND), band, top, width)
        for x in range(width):
            for y in range(min(BAND, height - top)):
                faces[top + y, x] = band.faces[x * BAND + y]
            store(band.faces, x * BAND, 0)
            store(band.depths, x * BAND, 0)


def _aligned(count: int, dtype: Any = np.int32) -> np.ndarray:
    """Zeros that start on a cache line, with a zero before them and room for vectors that overrun."""
    memory = np.zeros(count + (COLUMNS_AT_ONCE + 2) * WIDTH, dtype)
    return memory[WIDTH - memory.ctypes.data // 4 % WIDTH :]


class CpuRasteriser:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, samples: Samples) -> None:
        self._meshes, self._pictures, self._size, self._samples = meshes, backgrounds.texels, size, samples
        self._room = 0

    def _make_room(self, meshes: list[PackedMesh]) -> None:
        """The parts go to the kernel as plain tuples, whose types Numba reads several times quicker."""
        triangles = 2 * max(int(mesh.words[FACES + 1]) for mesh in meshes)  # the near plane can cut each in two
        if triangles <= self._room:
            return
        samples, room = self._size * BAND, triangles + 2 * WIDTH
        slots, row_x = 1 + LIT_FACES + samples + WIDTH, np.resize(SAMPLE_X[self._samples], BAND)
        band = Band(_aligned(samples), _aligned(samples), _aligned(4 * BAND * WIDTH), _aligned(samples), row_x)
        table = Triangles(_aligned(room * WIDTH, np.float32), *np.zeros((2, 3, room), np.int32))
        lit, mapping = (_aligned(slots * WIDTH, np.float32) for _ in range(2))
        known = LitFaces(_aligned(room), _aligned(slots), lit, mapping, _aligned(samples))
        self._room, self._scratch = triangles, (tuple(band), tuple(table), tuple(known))

    def render(self, views: np.ndarray) -> Frames:
        size, sample_x = self._size, SAMPLE_X[self._samples]
        frames = Frames.empty(len(views), size)
        images = frames.images.reshape(len(views), size, 3 * size)
        for start in range(0, len(views), MESHES_AT_ONCE):
            part = slice(start, start + MESHES_AT_ONCE)
            meshes = [self._meshes[index] for index in views["mesh"][part].tolist()]
            shots = prepare_shots(views[part], [mesh.hull for mesh in meshes], size, self._samples)
            self._make_room(meshes)
            for shot, mesh, *frame in zip(shots, meshes, images[part], frames.coverage[part], strict=True):
                _draw(shot, mesh.words, mesh.words.view(np.float32), self._pictures, self._scratch, sample_x, *frame)
        return frames

    def draw(self, shot: np.void, mesh: PackedMesh, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The image and coverage of a shot with its own camera, at any size up to the rasteriser's."""
        assert size <= self._size
        self._make_room([mesh])
        image, covered = np.empty((size, 3 * size), np.uint8), np.empty((size, size), np.uint8)
        floats, sample_x = mesh.words.view(np.float32), SAMPLE_X[self._samples]
        _draw(shot, mesh.words, floats, self._pictures, self._scratch, sample_x, image, covered)
        return image.reshape(size, size, 3), covered

    def trace(self, shot: np.void, mesh: PackedMesh, width: int, height: int) -> np.ndarray:
        """The face + 1, or 0, at each pixel's centre."""
        assert self._samples == 1 and width <= self._size
        self._make_room([mesh])
        faces = np.empty((height, width), np.int32)
        _trace(shot, mesh.words, mesh.words.view(np.float32), self._scratch, faces)
        return faces

    def close(self) -> None:
        """There is nothing to release."""
