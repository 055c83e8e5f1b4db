"""The colour of each pixel, once visibility is settled. Shared by the CPU and CUDA kernels.

`scene` is the shot, the mesh as words and as floats, the backgrounds, and the frame's columns and sample rows.
"""

from typing import Any

from numpy import float32

from renderers.raster.filtering import backdrop, bilinear, channels
from renderers.raster.jit import shared
from renderers.raster.lanes import HALF, ONE, TINY, ZERO, Point, anywhere, as_float, as_int, bits_of, ceil, clamp, pick

FULL = float32(255)


@shared
def _value(plane: Point, x: Any, y: Any) -> Any:
    return plane[0] + plane[1] * x + plane[2] * y


@shared
def _wrapped(u: Any, log_side: Any) -> Any:
    return as_int((u - ceil(u) + ONE) * as_float(256 << log_side)) - 128


@shared
def _texel(scene: Any, lit: Any, mapping: Any, x: Any, y: Any, inverse: Any, samples: Any) -> Point:
    """The bilinear colour from the mip level whose texels are nearest in size to the pixel."""
    shot, words, _, pictures, _, _ = scene
    across, down, start, shape = lit[3], lit[4], pick(lit[15] < 0, 0, lit[14]), max(lit[15], 0)
    log_width, log_height = shape & 255, shape >> 8
    u, v = _value(mapping[0:3], x, y) * inverse, _value(mapping[3:6], x, y) * inverse
    width, height = as_float(1 << log_width) * inverse, as_float(1 << log_height) * inverse
    ux, vx = (mapping[1] - u * across) * width, (mapping[4] - v * across) * height
    uy, vy = (mapping[2] - u * down) * width, (mapping[5] - v * down) * height
    footprint = max(ux * ux + vx * vx, (uy * uy + vy * vy) * as_float(samples * samples))
    level = clamp((bits_of(footprint) >> 23) - 126 >> 1, 0, min(log_width, log_height))  # from the exponent
    log_width, log_height = log_width - level, log_height - level
    start += (0x55555555 & (1 << 2 * level) - 1) << log_width + log_height + 2  # past 4 + 16 + ... times its size
    texels = pictures if shot["painted"] else words
    return channels(bilinear(texels, start, log_width, log_height, _wrapped(u, log_width), _wrapped(v, log_height)))


@shared
def _shade(scene: Any, lit: Any, mapping: Any, x: Any, y: Any, samples: Any) -> Point:
    """The colour, 0 to 255, at x (in pixels) and y (in sample rows) of a face with the rows of `light_face`."""
    x, y = x - lit[0], y - lit[1]
    weight = _value(lit[2:5], x, y)
    inverse = ONE / pick(abs(weight) > TINY, weight, TINY)
    scale = inverse * FULL
    red, green, blue = _value(lit[5:8], x, y) * scale, _value(lit[8:11], x, y) * scale, _value(lit[11:14], x, y) * scale
    textured = lit[15] >= 0
    if anywhere(textured):
        shine, texel = _value(mapping[6:9], x, y) * scale, _texel(scene, lit, mapping, x, y, inverse, samples)
        red = pick(textured, (red - shine) * texel[0] * (ONE / FULL) + shine, red)
        green = pick(textured, (green - shine) * texel[1] * (ONE / FULL) + shine, green)
        blue = pick(textured, (blue - shine) * texel[2] * (ONE / FULL) + shine, blue)
    return clamp(red, ZERO, FULL), clamp(green, ZERO, FULL), clamp(blue, ZERO, FULL)


@shared
def _last_before(faces: Any, limit: Any) -> Any:
    """The greatest of a pixel's faces below `limit`, or 0."""
    face = limit * 0
    for sample in range(len(faces)):
        face = max(face, pick(faces[sample] < limit, faces[sample], 0))
    return face


@shared
def resolve(scene: Any, lit_face: Any, source: Any, faces: Any, x: Any, y: Any, sample_x: Any) -> Any:
    """A pixel's colour, with its coverage in the high byte, from the face + 1 at each of its samples.

    Each face is shaded once: at the pixel's centre if it fills it, else at its first sample.
    `lit_face(source, face + 1)` gives the rows of `light_face`.
    """
    samples = len(sample_x)
    face = _last_before(faces, x * 0 + 0x7FFFFFFF)
    if not anywhere(face > 0):
        return backdrop(scene[0], scene[3], x, y)
    red = green = blue = covered = as_float(x * 0)
    while anywhere(face > 0):
        share = across = down = as_float(x * 0)
        for sample in range(samples - 1, -1, -1):
            here = (faces[sample] == face) & (face > 0)
            share += pick(here, ONE / as_float(samples), ZERO)
            across, down = pick(here, sample_x[sample], across), pick(here, as_float(sample), down)
        across, down = pick(share < ONE, across, HALF), pick(share < ONE, down, as_float(samples - 1) * HALF)
        lit, mapping = lit_face(source, face)
        colour = _shade(scene, lit, mapping, as_float(x) + across, as_float(y * samples) + down, samples)
        red, green, blue = red + share * colour[0], green + share * colour[1], blue + share * colour[2]
        covered, face = covered + share, _last_before(faces, face)
    if anywhere(covered < ONE):
        colour, share = channels(backdrop(scene[0], scene[3], x, y)), ONE - covered
        red, green, blue = red + share * colour[0], green + share * colour[1], blue + share * colour[2]
    return (
        as_int(red + HALF) | as_int(green + HALF) << 8 | as_int(blue + HALF) << 16 | as_int(covered * FULL + HALF) << 24
    )
