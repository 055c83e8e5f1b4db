import itertools
import os
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from renderers.camera import rotation
from renderers.classes import PASCAL_CLASSES
from renderers.errors import InputError
from renderers.meshes.packing import pack
from renderers.shapes import BUILDERS, build_shape, palette, solids

VARIANTS = range(7)  # enough to reach every sub-type of every class
every_class = pytest.mark.parametrize("class_name", PASCAL_CLASSES)
shape = cache(build_shape)


def triangles(surfaces, colour=None):
    return np.concatenate([s.vertices[s.faces] for s in surfaces if colour in (None, s.colour)])


def extents(surfaces):
    return np.ptp(triangles(surfaces), axis=(0, 1))


def areas(corners):
    return np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2


def centre_y(corners):
    return np.average(corners[..., 1].mean(axis=1), weights=areas(corners))


def checksum(surfaces):
    return zlib.crc32(triangles(surfaces).tobytes() + repr([s.colour for s in surfaces]).encode())


def sketch(surfaces, azimuth_deg, size=64):
    """A flat-coloured view, painted from far to near."""
    seen = triangles(surfaces) @ rotation(azimuth_deg, 10, 0).T
    seen -= (seen.min(axis=(0, 1)) + seen.max(axis=(0, 1))) / 2
    pixels = (seen[..., :2] / np.abs(seen[..., :2]).max() + 1) * (size - 1) / 2
    colours = [tuple(round(255 * c) for c in s.colour) for s in surfaces]
    owner = np.repeat(np.arange(len(surfaces)), [len(s.faces) for s in surfaces])
    image = Image.new("RGB", (size, size), "grey")
    draw = ImageDraw.Draw(image)
    for face in np.argsort(seen[..., 2].mean(axis=1)):
        draw.polygon(pixels[face].ravel().tolist(), colours[owner[face]])
    return np.asarray(image, int)


def test_there_is_a_shape_for_exactly_the_pascal_classes():
    assert tuple(BUILDERS) == PASCAL_CLASSES


@given(st.sampled_from(PASCAL_CLASSES), st.integers(0, 2**70))
def test_any_variant_is_a_sound_mesh_and_is_built_the_same_twice(class_name, variant):
    surfaces = build_shape(class_name, variant)
    corners, colours = triangles(surfaces), [s.colour for s in surfaces]
    assert 200 <= len(corners) <= 3000
    assert np.isfinite(corners).all() and areas(corners).min() > 0
    assert len(set(colours)) == len(colours) >= 2
    assert np.min(colours) >= 0 and np.max(colours) <= 1
    assert checksum(build_shape(class_name, variant)) == checksum(surfaces)
    pack(surfaces)


def test_another_process_builds_the_same_shape_without_trimesh():
    script = (
        "import sys; from renderers.shapes import build_shape; assert 'trimesh' not in sys.modules; "
        "print(build_shape('car', 3)[0].vertices.sum())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "random"},
    )
    assert float(printed) == shape("car", 3)[0].vertices.sum()


@every_class
def test_variants_differ_in_kind_proportions_and_colour(class_name):
    shapes = [shape(class_name, variant) for variant in range(16)]
    proportions = np.array([extents(s) / extents(s).max() for s in shapes])
    assert len({len(triangles(s)) for s in shapes}) >= 2
    assert len(np.unique(proportions.round(5), axis=0)) == len(shapes)
    assert np.ptp(np.log(proportions), axis=0).max() > 0.25
    assert len({frozenset(surface.colour for surface in s) for s in shapes}) == len(shapes)


@pytest.mark.parametrize(
    ("class_names", "longer", "shorter"),
    [
        (("bicycle", "boat", "bus", "car", "motorbike", "train"), "y", "x"),
        (("diningtable", "sofa", "tvmonitor"), "x", "y"),
        (("bottle", "chair"), "z", "y"),
        (("aeroplane",), "x", "z"),
    ],
)
def test_long_sides_run_as_in_pascal3d(class_names, longer, shorter):
    for class_name, variant in itertools.product(class_names, VARIANTS):
        size = dict(zip("xyz", extents(shape(class_name, variant)), strict=True))
        assert size[longer] > size[shorter], (class_name, variant)


@pytest.mark.parametrize("class_name", ["bus", "car", "motorbike", "train"])
def test_headlights_face_minus_y_and_tail_lights_plus_y(class_name):
    for variant in VARIANTS:
        surfaces = shape(class_name, variant)
        head, tail = (centre_y(triangles(surfaces, c)) for c in (palette.HEADLIGHT, palette.TAIL_LIGHT))
        assert tail - head > 0.6 * extents(surfaces)[1], variant


@pytest.mark.parametrize(("class_name", "side"), [("chair", 1), ("sofa", 1), ("diningtable", -1)])
def test_backrests_stand_behind_and_plates_in_front(class_name, side):
    for variant in VARIANTS:
        corners = triangles(shape(class_name, variant)).reshape(-1, 3)
        highest = corners[corners[:, 2] > 0.99 * corners[:, 2].max()]
        assert side * highest[:, 1].mean() > 0.1, variant


def test_a_boat_is_narrower_at_the_bow():
    for variant in VARIANTS:
        x, y, _ = triangles(shape("boat", variant)).reshape(-1, 3).T
        assert np.ptp(x[y < 0.1]) < 0.7 * np.ptp(x[y > 0.9]), variant


@every_class
def test_the_front_differs_from_the_back_at_64_px(class_name):
    for variant in VARIANTS:
        front, back = (sketch(shape(class_name, variant), azimuth) for azimuth in (30, 210))
        assert (np.abs(front - back).max(axis=2) > 40).sum() > 60, variant


@pytest.mark.parametrize(("arguments", "message"), [(("horse", 0), r"'horse'.*aeroplane"), (("car", -1), "-1")])
def test_a_shape_that_does_not_exist_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        build_shape(*arguments)


@given(st.tuples(*[st.floats(0.1, 5)] * 3), st.floats(0.01, 3))
def test_a_cushion_fills_its_box_whatever_its_radius(size, radius):
    cushion = solids.cushion(*[(0, side) for side in size], radius)
    np.testing.assert_allclose([cushion.min(axis=(0, 1)), cushion.max(axis=(0, 1))], [(0, 0, 0), size], atol=1e-9)


@given(st.tuples(*[st.integers(-5, 5)] * 3).filter(any))
def test_a_tube_keeps_its_radius_in_any_direction(end):
    corners = solids.tube([(0, 0, 0), end], 0.25).reshape(-1, 3)
    np.testing.assert_allclose(np.linalg.norm(np.cross(corners, end), axis=1), 0.25 * np.linalg.norm(end))
