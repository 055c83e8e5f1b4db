"""The rasteriser's short cuts against a ray cast at every sample."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from renderers.backends import open_renderer
from renderers.framing import NEAR, frame
from renderers.meshes.packing import pack
from renderers.meshes.surface import Surface
from renderers.raster.shots import SAMPLE_X
from tests.renderers import scenes


def soup(rng, count):
    """Triangles from far smaller than a sample to as large as the frame, each in a colour of its own."""
    spread = np.exp(rng.uniform(np.log(0.01), np.log(4 / count**0.5), (count, 1, 1)))
    corners = rng.uniform(-1, 1, (count, 1, 3)) + spread * rng.normal(size=(count, 3, 3))
    colours = rng.integers(256, size=(count, 3), dtype=np.uint8)
    faces = np.arange(3 * count).reshape(-1, 3)
    return pack([Surface(corners.reshape(-1, 3), faces, vertex_colours=colours.repeat(3, axis=0))]), colours


def ray_cast(mesh, colours, views, size, samples):
    """Each pixel's colour over black, and its coverage."""
    camera = frame(views, [mesh], size)
    corners = mesh.vertices[mesh.faces] @ camera.rotation[0].T * (1, -1, -1) + (0, 0, views["distance"][0])
    edges = np.cross(np.roll(corners, 1, axis=1), np.roll(corners, 2, axis=1))
    edges /= (edges[:, 0] * corners[:, 0]).sum(axis=1)[:, None, None]
    seen = np.zeros((size, size, 4))
    for y, sample in np.ndindex(size, samples):
        points = np.column_stack([np.arange(size) + SAMPLE_X[samples][sample], [y + (sample + 0.5) / samples] * size])
        weights = edges @ np.vstack([((points - camera.centre[0]) / camera.focal[0]).T, np.ones(size)])
        inverse = weights.sum(axis=1)
        inverse *= (weights >= 0).all(axis=1) & (inverse <= 1 / NEAR)
        seen[y] += inverse.any(axis=0)[:, None] * np.column_stack([colours[inverse.argmax(axis=0)], [255] * size])
    return seen / samples


@pytest.mark.parametrize("samples", [1, 2, 4])
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(1, 45), st.integers(1, 400), st.sampled_from([0.1, 0.3, 3]))
@example(0, 70, 5000, 3)  # more faces in sight than stay lit, and several strips
def test_every_sample_sees_the_nearest_face(scenery, samples, seed, size, count, distance):
    rng = np.random.default_rng(seed)
    mesh, colours = soup(rng, count)
    views = scenes.view(*rng.uniform(-90, 90, 3), distance=distance)
    expected = ray_cast(mesh, colours, views, size, samples)
    with closing(open_renderer("raster", [mesh], scenery, size=size, samples=samples)) as renderer:
        drawn = renderer.render(views)
        views["margins"] = -1000, -1000, 1001, 1001  # the object is out of sight
        behind = renderer.render(views)
    colour = expected[..., :3] + (1 - expected[..., 3:] / 255) * behind.images[0]
    wrong = (np.abs(drawn.images[0] - colour).max(axis=2) > 2) | (np.abs(drawn.coverage[0] - expected[..., 3]) > 1)
    assert wrong.sum() <= 1 + size**2 // 1000  # samples within rounding of an edge


def test_a_view_does_not_depend_on_those_before_it(scenery):
    rng = np.random.default_rng(0)
    meshes = [soup(rng, count)[0] for count in (3, 3000, 40)] + [scenes.textured(scenes.FLOOR)]
    views = np.concatenate([scenes.view(*rng.uniform(-90, 90, 3), mesh=index % 4) for index in range(8)])
    alone = [open_renderer("raster", meshes, scenery, size=61).render(view[None]).images for view in views]
    renderer = open_renderer("raster", meshes, scenery, size=61)
    in_turn = [renderer.render(part).images for part in np.split(views, [1, 1, 3])]
    assert np.array_equal(np.concatenate(alone), np.concatenate(in_turn))
