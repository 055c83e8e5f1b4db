"""The colour of each pixel, once visibility is settled. Shared by the CPU and CUDA kernels.

A visible face is lit at its corners and turned into planes over the image, each holding value / w. They
wait in a small direct-mapped table: a few thousand rows on the CPU, one row per thread on a GPU.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int64, uint8, uint32, uint64

from renderers.backgrounds import LOG_SIDE
from renderers.meshes.packed import (
    DETAIL_COLOURS,
    DETAIL_WORDS,
    DETAILS,
    LOOK_DETAIL,
    LOOK_MATERIAL,
    LOOK_WORDS,
    LOOKS,
    MATERIAL_COLOUR,
    MATERIAL_LOG_HEIGHT,
    MATERIAL_LOG_WIDTH,
    MATERIAL_TEXTURE,
    MATERIAL_WORDS,
    MATERIALS,
    TEXELS,
)
from renderers.raster.coverage import ONE, TINY, ZERO, Point, corners_of, face_of, project, row_of
from renderers.raster.filtering import SUBTEXELS, bilinear, channels, colour_of
from renderers.raster.jit import shared, shared_call
from renderers.views import LIGHTS, PALETTE

# Columns of the table of planes. A plane is its value at the origin and its steps in x and y.
ORIGIN, WEIGHT, RED, GREEN, BLUE, U, V, SHINE, PLANE_COLUMNS = 0, 2, 5, 8, 11, 14, 17, 20, 23
# Columns of the table of tags. SHAPE is -1 without a texture, else its log width, log height << 8, and
# << 16 whether it is a background.
FACE, TEXTURE, SHAPE, TAG_COLUMNS = 0, 1, 2, 3

HALF, QUARTER, TWO = float32(0.5), float32(0.25), float32(2)
FULL, PER_LEVEL = float32(255), float32(1 / 255)


@shared
def _unpack(colour: Any) -> Point:
    return (
        float32(colour & 255) * PER_LEVEL,
        float32(colour >> 8 & 255) * PER_LEVEL,
        float32(colour >> 16 & 255) * PER_LEVEL,
    )


@shared
def _encode(linear: Any) -> Any:
    """Within 0.02 of linear ** (1 / 2.2), without a power."""
    root: Any = math.sqrt(linear)
    capped: Any = min(root, float32(1.3))
    return root * (float32(1.14) - float32(0.14) * capped)


@shared
def _light(shot: Any, normal: Any, side: Any) -> tuple[Any, Any, Any, Any]:
    """Encoded red, green and blue light on a packed normal, and the linear highlight."""
    scale = shot["normal_scale"]
    x = float32((normal & 1023) - 512) * scale[0]
    y = float32((normal >> 10 & 1023) - 512) * scale[1]
    z = float32((normal >> 20) - 512) * scale[2]
    unit = side / math.sqrt(x * x + y * y + z * z)
    ambient, towards, halfway, light = shot["ambient"], shot["towards"], shot["halfway"], shot["light"]
    red, green, blue, shine = ambient[0], ambient[1], ambient[2], ZERO
    for i in range(LIGHTS):
        facing = max((x * towards[i, 0] + y * towards[i, 1] + z * towards[i, 2]) * unit, ZERO)
        red, green, blue = (
            red + facing * light[i, 0],
            green + facing * light[i, 1],
            blue + facing * light[i, 2],
        )
        mirrored = max((x * halfway[i, 0] + y * halfway[i, 1] + z * halfway[i, 2]) * unit, ZERO)
        spread = mirrored * mirrored * (shot["alpha_squared"] - ONE) + ONE
        shine += facing * shot["gloss"][i] / (spread * spread)
    return _encode(red), _encode(green), _encode(blue), shine


@shared
def _corner(light: tuple[Any, Any, Any, Any], colour: Point, tint: Point) -> tuple[Any, Any, Any, Any]:
    """A corner's red, green and blue, 0 to 1, and what it shows where its texture is black."""
    red, green = light[0] * colour[0] * tint[0], light[1] * colour[1] * tint[1]
    blue, shine = light[2] * colour[2] * tint[2], light[3]
    return (
        math.sqrt(red * red + shine),
        math.sqrt(green * green + shine),
        math.sqrt(blue * blue + shine),
        math.sqrt(shine),
    )


@shared
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@shared
def _seen_from(shot: Any, point: Point, x: Any, y: Any) -> Point:
    across, down, w = project(shot, point)
    return across - x * w, down - y * w, w


@shared
def _store(planes: np.ndarray, slot: Any, column: int, weights: Any, a: Any, b: Any, c: Any) -> None:
    first, second, third = weights
    planes[slot, column] = first[2] * a + second[2] * b + third[2] * c
    planes[slot, column + 1] = first[0] * a + second[0] * b + third[0] * c
    planes[slot, column + 2] = first[1] * a + second[1] * b + third[1] * c


@shared
def _box_uv(point: Point, normal: Point) -> tuple[Any, Any]:
    """A pattern spans one diagonal, projected along the axis that the face looks down most."""
    x, y, z = abs(normal[0]), abs(normal[1]), abs(normal[2])
    return HALF + (point[1] if x > max(y, z) else point[0]), HALF - (point[1] if z >= max(x, y) else point[2])


@shared_call
def _prepare(scene: Any, table: Any, slot: Any, face: Any, x: Any, y: Any) -> None:
    """Fill a face's row. Planes are taken about (x, y), a point on the face, which keeps them accurate."""
    shot, words, floats, _, base = scene
    planes, tags = table
    p, q, r = corners_of(words, floats, base, face)
    a, b, c = _seen_from(shot, p, x, y), _seen_from(shot, q, x, y), _seen_from(shot, r, x, y)
    weights = _cross(b, c), _cross(c, a), _cross(a, b)
    back = a[0] * weights[0][0] + a[1] * weights[0][1] + a[2] * weights[0][2] > ZERO
    look = row_of(words, base, LOOKS, face, LOOK_WORDS)
    number, detail = words[look + LOOK_MATERIAL + int64(back)], words[look + LOOK_DETAIL + int64(back)]

    white = ONE, ONE, ONE
    tints, uvs = (white, white, white), ((ZERO, ZERO), (ZERO, ZERO), (ZERO, ZERO))
    texture, shape = int64(0), int64(-1)
    if shot["painted"]:
        entry, palette = number & (PALETTE - 1), shot["palette"]
        colour = palette[entry, 0], palette[entry, 1], palette[entry, 2]
        if shot["pattern"][entry] >= 0:
            texture, shape = shot["pattern"][entry], int64(LOG_SIDE | LOG_SIDE << 8 | 1 << 16)
            normal = _cross((q[0] - p[0], q[1] - p[1], q[2] - p[2]), (r[0] - p[0], r[1] - p[1], r[2] - p[2]))
            uvs = _box_uv(p, normal), _box_uv(q, normal), _box_uv(r, normal)
    else:
        material = row_of(words, base, MATERIALS, number, MATERIAL_WORDS)
        colour = _unpack(words[material + MATERIAL_COLOUR])
        if detail >= 0:
            at = row_of(words, base, DETAILS, detail, DETAIL_WORDS)
            uvs = (
                (floats[at], floats[at + 1]),
                (floats[at + 2], floats[at + 3]),
                (floats[at + 4], floats[at + 5]),
            )
            at += DETAIL_COLOURS
            tints = _unpack(words[at]), _unpack(words[at + 1]), _unpack(words[at + 2])
        if words[material + MATERIAL_TEXTURE] >= 0:
            texture = row_of(words, base, TEXELS, words[material + MATERIAL_TEXTURE], 1)
            shape = int64(words[material + MATERIAL_LOG_WIDTH] | words[material + MATERIAL_LOG_HEIGHT] << 8)

    side = -ONE if back else ONE
    one = _corner(_light(shot, words[look], side), colour, tints[0])
    two = _corner(_light(shot, words[look + 1], side), colour, tints[1])
    three = _corner(_light(shot, words[look + 2], side), colour, tints[2])
    tags[slot, FACE], tags[slot, TEXTURE], tags[slot, SHAPE] = face, texture, shape
    planes[slot, ORIGIN], planes[slot, ORIGIN + 1] = x, y
    _store(planes, slot, WEIGHT, weights, ONE, ONE, ONE)
    _store(planes, slot, RED, weights, one[0], two[0], three[0])
    _store(planes, slot, GREEN, weights, one[1], two[1], three[1])
    _store(planes, slot, BLUE, weights, one[2], two[2], three[2])
    if shape >= 0:
        width, height = float32(1 << (shape & 255)), float32(1 << (shape >> 8 & 255))
        _store(planes, slot, U, weights, uvs[0][0] * width, uvs[1][0] * width, uvs[2][0] * width)
        _store(planes, slot, V, weights, uvs[0][1] * height, uvs[1][1] * height, uvs[2][1] * height)
        _store(planes, slot, SHINE, weights, one[3], two[3], three[3])


@shared
def _value(planes: np.ndarray, slot: Any, column: int, x: Any, y: Any) -> Any:
    return planes[slot, column] + planes[slot, column + 1] * x + planes[slot, column + 2] * y


@shared
def _texel(scene: Any, table: Any, slot: Any, x: Any, y: Any, inverse: Any, samples: Any) -> Point:
    """The bilinear colour from the mip level whose texels are nearest in size to the pixel."""
    _, words, _, pictures, _ = scene
    planes, tags = table
    u, v = _value(planes, slot, U, x, y) * inverse, _value(planes, slot, V, x, y) * inverse
    across, down = planes[slot, WEIGHT + 1], planes[slot, WEIGHT + 2]
    ux, vx = planes[slot, U + 1] - u * across, planes[slot, V + 1] - v * across
    uy, vy = planes[slot, U + 2] - u * down, planes[slot, V + 2] - v * down
    footprint = max(ux * ux + vx * vx, (uy * uy + vy * vy) * float32(samples * samples)) * inverse * inverse
    start, shape = tags[slot, TEXTURE], tags[slot, SHAPE]
    log_width, log_height = shape & 255, shape >> 8 & 255
    while footprint > TWO and min(log_width, log_height) > 0:
        start += 1 << (log_width + log_height)
        log_width, log_height = log_width - 1, log_height - 1
        footprint, u, v = footprint * QUARTER, u * HALF, v * HALF
    texels = pictures if shape >> 16 else words
    x, y = int64(u * SUBTEXELS) - 128, int64(v * SUBTEXELS) - 128
    return colour_of(bilinear(texels, start, log_width, log_height, x, y))


@shared
def shade(scene: Any, table: Any, face: Any, x: Any, y: Any, samples: Any) -> Point:
    """The colour, 0 to 255, of a face at x (in pixels) and y (in sample rows)."""
    planes, tags = table
    slot = uint32(face & (len(tags) - 1))
    if tags[slot, FACE] != face:
        _prepare(scene, table, slot, face, x, y)
    x, y = x - planes[slot, ORIGIN], y - planes[slot, ORIGIN + 1]
    weight = _value(planes, slot, WEIGHT, x, y)
    inverse = ONE / (weight if abs(weight) > TINY else TINY)
    red = _value(planes, slot, RED, x, y) * inverse
    green = _value(planes, slot, GREEN, x, y) * inverse
    blue = _value(planes, slot, BLUE, x, y) * inverse
    if tags[slot, SHAPE] < 0:
        red, green, blue = red * FULL, green * FULL, blue * FULL
    else:
        shine = _value(planes, slot, SHINE, x, y) * inverse
        texel = _texel(scene, table, slot, x, y, inverse, samples)
        red = (red - shine) * texel[0] + shine * FULL
        green = (green - shine) * texel[1] + shine * FULL
        blue = (blue - shine) * texel[2] + shine * FULL
    return min(max(red, ZERO), FULL), min(max(green, ZERO), FULL), min(max(blue, ZERO), FULL)


@shared
def resolve(scene: Any, table: Any, keys: np.ndarray, at: Any, x: Any, y: Any, sample_x: Any, behind: Any) -> Any:
    """Red, green, blue and coverage of the pixel whose samples start at `keys[at]`, over the lanes `behind`."""
    samples = len(sample_x)
    face, mixed = face_of(keys[uint64(at)]), False
    for sample in range(1, samples):
        mixed |= face_of(keys[uint64(at + sample)]) != face
    if not mixed and face < 0:
        red, green, blue = channels(behind)
        return uint8(red), uint8(green), uint8(blue), uint8(0)
    if not mixed:
        middle = float32(y * samples) + float32(samples - 1) * HALF
        colour = shade(scene, table, face, float32(x) + HALF, middle, samples)
        return _level(colour[0]), _level(colour[1]), _level(colour[2]), uint8(255)

    total, colour, last = (ZERO, ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO), -2
    for sample in range(samples):
        face = face_of(keys[uint64(at + sample)])
        if face < 0:
            colour = colour_of(behind)
        elif face != last:
            colour = shade(scene, table, face, float32(x) + sample_x[sample], float32(y * samples + sample), samples)
        total = (
            total[0] + colour[0],
            total[1] + colour[1],
            total[2] + colour[2],
            total[3] + (ZERO if face < 0 else FULL),
        )
        last = face
    share = ONE / float32(samples)
    return (
        _level(total[0] * share),
        _level(total[1] * share),
        _level(total[2] * share),
        _level(total[3] * share),
    )


@shared
def _level(value: Any) -> Any:
    return uint8(value + HALF)
