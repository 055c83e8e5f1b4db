"""A visible face, lit at its corners and turned into planes over the image. Shared by the CPU and CUDA kernels.

A plane holds value / w, as its value at the face's origin and its steps in x and y.
"""

from typing import Any

from numpy import float32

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
from renderers.raster.coverage import NEAR, corners_of, project, row_of
from renderers.raster.filtering import channels
from renderers.raster.jit import shared
from renderers.raster.lanes import HALF, ONE, ZERO, Point, as_float, clamp, pick, sqrt, take
from renderers.views import LIGHTS, PALETTE

PER_LEVEL = float32(1 / 255)
WHITE = 0xFFFFFF


@shared
def _unpack(colour: Any) -> Point:
    red, green, blue = channels(colour)
    return red * PER_LEVEL, green * PER_LEVEL, blue * PER_LEVEL


@shared
def _encode(linear: Any) -> Any:
    """Within 0.02 of linear ** (1 / 2.2), without a power."""
    root = sqrt(linear)
    return root * (float32(1.14) - float32(0.14) * min(root, float32(1.3)))


@shared
def _corner(shot: Any, normal: Any, side: Any, colour: Point, tint: Any) -> tuple[Any, Any, Any, Any]:
    """A corner's red, green and blue, 0 to 1, and what it shows where its texture is black."""
    scale = shot["normal_scale"]
    x = as_float((normal & 1023) - 512) * scale[0]
    y = as_float((normal >> 10 & 1023) - 512) * scale[1]
    z = as_float((normal >> 20) - 512) * scale[2]
    unit = side / sqrt(x * x + y * y + z * z)
    ambient, towards, halfway, light = shot["ambient"], shot["towards"], shot["halfway"], shot["light"]
    shine = x * ZERO
    red, green, blue = shine + ambient[0], shine + ambient[1], shine + ambient[2]
    for i in range(LIGHTS):
        facing = max((x * towards[i, 0] + y * towards[i, 1] + z * towards[i, 2]) * unit, ZERO)
        red, green, blue = red + facing * light[i, 0], green + facing * light[i, 1], blue + facing * light[i, 2]
        mirrored = max((x * halfway[i, 0] + y * halfway[i, 1] + z * halfway[i, 2]) * unit, ZERO)
        spread = mirrored * mirrored * (shot["alpha_squared"] - ONE) + ONE
        shine += facing * shot["gloss"][i] / (spread * spread)
    own = _unpack(tint)
    red, green = _encode(red) * colour[0] * own[0], _encode(green) * colour[1] * own[1]
    blue = _encode(blue) * colour[2] * own[2]
    return sqrt(red * red + shine), sqrt(green * green + shine), sqrt(blue * blue + shine), sqrt(shine)


@shared
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@shared
def _seen_from(point: Point, x: Any, y: Any) -> Point:
    return point[0] - x * point[2], point[1] - y * point[2], point[2]


@shared
def _plane(weights: tuple[Point, Point, Point], a: Any, b: Any, c: Any) -> Point:
    first, second, third = weights
    return (
        first[2] * a + second[2] * b + third[2] * c,
        first[0] * a + second[0] * b + third[0] * c,
        first[1] * a + second[1] * b + third[1] * c,
    )


@shared
def _painted(shot: Any, number: Any, p: Point, q: Point, r: Point) -> Any:
    """A pattern spans one diagonal, projected along the axis that the face looks down most."""
    entry, palette = number & (PALETTE - 1), shot["palette"]
    colour = take(palette[0], entry), take(palette[1], entry), take(palette[2], entry)
    normal = _cross((q[0] - p[0], q[1] - p[1], q[2] - p[2]), (r[0] - p[0], r[1] - p[1], r[2] - p[2]))
    x, y, z = abs(normal[0]), abs(normal[1]), abs(normal[2])
    side, top = x > max(y, z), z >= max(x, y)
    u = HALF + pick(side, p[1], p[0]), HALF + pick(side, q[1], q[0]), HALF + pick(side, r[1], r[0])
    v = HALF - pick(top, p[1], p[2]), HALF - pick(top, q[1], q[2]), HALF - pick(top, r[1], r[2])
    white, texture = entry * 0 + WHITE, take(shot["pattern"], entry)
    return colour, (white, white, white), u, v, texture + 0, pick(texture < 0, -1, LOG_SIDE | LOG_SIDE << 8)


@shared
def _own(words: Any, floats: Any, number: Any, detail: Any) -> Any:
    """What `_painted` gives, from the mesh's own material."""
    material = row_of(words, MATERIALS, number, MATERIAL_WORDS)
    texture = take(words, material + MATERIAL_TEXTURE)
    shape = take(words, material + MATERIAL_LOG_WIDTH) | take(words, material + MATERIAL_LOG_HEIGHT) << 8
    bare = detail < 0
    at = pick(bare, 0, row_of(words, DETAILS, detail, DETAIL_WORDS))  # a bare face reads the header, and ignores it
    tints = at + DETAIL_COLOURS
    return (
        _unpack(take(words, material + MATERIAL_COLOUR)),
        (_or(bare, WHITE, words, tints), _or(bare, WHITE, words, tints + 1), _or(bare, WHITE, words, tints + 2)),
        (_or(bare, ZERO, floats, at), _or(bare, ZERO, floats, at + 2), _or(bare, ZERO, floats, at + 4)),
        (_or(bare, ZERO, floats, at + 1), _or(bare, ZERO, floats, at + 3), _or(bare, ZERO, floats, at + 5)),
        row_of(words, TEXELS, texture, 1),
        pick(texture < 0, -1, shape),
    )


@shared
def _or(absent: Any, default: Any, array: Any, index: Any) -> Any:
    return pick(absent, default, take(array, index))


@shared
def light_face(scene: Any, face: Any) -> tuple[Any, Any]:
    """Two rows of values. The first has the origin; planes of 1, red, green and blue; where the texture starts;
    and its shape: log width | log height << 8, or -1 without one. The second has planes of u, v and the highlight.
    """
    shot, words, floats, _, width, rows = scene
    p, q, r = corners_of(words, floats, face)
    a, b, c = project(shot, p), project(shot, q), project(shot, r)
    # An origin near the face keeps its planes accurate.
    inverse = ONE / max(a[2] + b[2] + c[2], NEAR)
    x, y = clamp((a[0] + b[0] + c[0]) * inverse, ZERO, width), clamp((a[1] + b[1] + c[1]) * inverse, ZERO, rows)
    a, b, c = _seen_from(a, x, y), _seen_from(b, x, y), _seen_from(c, x, y)
    weights = _cross(b, c), _cross(c, a), _cross(a, b)
    back = a[0] * weights[0][0] + a[1] * weights[0][1] + a[2] * weights[0][2] > ZERO

    look = row_of(words, LOOKS, face, LOOK_WORDS)
    of_side = look + pick(back, 1, 0)
    number = take(words, of_side + LOOK_MATERIAL)
    if shot["painted"]:
        colour, tints, u, v, texture, shape = _painted(shot, number, p, q, r)
    else:
        colour, tints, u, v, texture, shape = _own(words, floats, number, take(words, of_side + LOOK_DETAIL))
    side = pick(back, -ONE, ONE)
    one = _corner(shot, take(words, look), side, colour, tints[0])
    two = _corner(shot, take(words, look + 1), side, colour, tints[1])
    three = _corner(shot, take(words, look + 2), side, colour, tints[2])
    red, green = _plane(weights, one[0], two[0], three[0]), _plane(weights, one[1], two[1], three[1])
    blue, shine = _plane(weights, one[2], two[2], three[2]), _plane(weights, one[3], two[3], three[3])
    return (
        (x, y) + _plane(weights, ONE, ONE, ONE) + red + green + blue + (texture, shape),
        _plane(weights, u[0], u[1], u[2]) + _plane(weights, v[0], v[1], v[2]) + shine,
    )
