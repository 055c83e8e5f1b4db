import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from renderers.backgrounds import Backgrounds
from renderers.camera import project
from renderers.framing import frame
from renderers.meshes.packing import pack
from renderers.meshes.surface import Surface
from tests.renderers import scenes
from tests.renderers.scenes import FLOOR, QUAD, QUADRANTS, WALL, view


def centroid(image, coverage, colour):
    rows, columns = np.nonzero((np.abs(image - np.multiply(colour, 255)).max(axis=2) < 30) & (coverage == 255))
    return np.array([columns.mean(), rows.mean()]) + 0.5


def pixel_of(mesh, views, point, size):
    camera, (*centre, diagonal) = frame(views, [mesh], size), mesh.placement
    point = (np.array([point]) - centre) / diagonal * views["stretch"]
    return project(point, camera.rotation[0], views["distance"][0], camera.focal[0], camera.centre[0])[0]


@pytest.mark.parametrize("angles", [(30, 20, 10), (228, 11, -8), (100, -30, 60)])
def test_markers_appear_where_the_camera_predicts(draw, angles):
    mesh, views = scenes.marked(), view(*angles, margins=(0.1, 0, 0.3, 0.2), stretch=(1.2, 0.8, 1))
    image, coverage = draw(mesh, views, 192)
    for colour, point in scenes.MARKERS.items():
        assert centroid(image, coverage, colour) == pytest.approx(pixel_of(mesh, views, point, 192), abs=0.5)


def test_the_angles_mean_what_the_conventions_say(draw):
    def seen(colour, *angles):
        views = view(*angles, square=True)
        return centroid(*draw(scenes.marked(), views), colour) - pixel_of(scenes.marked(), views, (0, 0, 0), 96)

    assert seen((1, 0, 0), 90, 0, 0)[0] < -20  # the front points to the image's left
    assert seen((0, 1, 0), 0, 0, 0)[0] > 20  # face to face, its left is on our right
    assert seen((1, 0, 0), 0, 40, 0)[1] > 15  # from above, the front is lower
    assert seen((0, 0, 1), 0, 0, 40)[0] < -15  # anticlockwise, the top leans left


def test_a_texture_is_upright_and_unmirrored(draw):
    image, _ = draw(scenes.textured(WALL), view())
    assert np.abs(image[24::48, 24::48] - QUADRANTS).max() <= 3


def test_textures_are_perspective_correct(draw):
    mesh, views = scenes.textured(FLOOR), view(elevation=25, distance=0.7)
    image, _ = draw(mesh, views, 128)
    near_half = np.nonzero((image[:, 56] > (-1, -1, 200)).all(axis=1) & (image[:, 56, 0] < 50))[0]
    assert near_half.min() == pytest.approx(pixel_of(mesh, views, (0, 0, 0), 128)[1], abs=2)
    assert near_half.min() < 50  # where interpolation on the screen would have put it at 64


def test_a_fine_texture_is_filtered_to_its_mean(draw):
    checks = (np.indices((512, 512)).sum(axis=0) % 2 * 200).astype(np.uint8)
    image, _ = draw(scenes.textured(WALL, np.dstack([checks] * 3)), view(), 37)
    assert np.abs(image - 100).max() <= 6


@pytest.mark.parametrize("side", [64, 50])
def test_a_texture_keeps_its_colour_whether_or_not_it_is_resized(draw, side):
    image, _ = draw(scenes.textured(WALL, np.full((side, side, 3), (170, 117, 78), np.uint8)), view())
    assert np.abs(image - (170, 117, 78)).max() <= 3


def test_vertex_colours_are_interpolated(draw):
    colours = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]], np.uint8)
    image, _ = draw(pack([Surface(WALL, QUAD, vertex_colours=colours)]), view())
    assert np.abs(image[[-1, -1, 0, 0], [0, -1, -1, 0]] - colours).max() < 45


def test_twin_faces_show_each_side_s_material(draw):
    mesh = pack([Surface(WALL, QUAD, colour=(1, 0, 0)), Surface(WALL, QUAD[:, ::-1], colour=(0, 0, 1))])
    assert len(mesh.faces) == 2
    assert np.abs(draw(mesh, view(0))[0] - (255, 0, 0)).max() <= 2
    assert np.abs(draw(mesh, view(180))[0] - (0, 0, 255)).max() <= 2


@pytest.mark.parametrize("azimuth", [0, 180])
def test_a_sheet_is_lit_by_the_light_on_the_camera_s_side(draw, azimuth):
    sheet, light = pack([Surface(WALL, QUAD, colour=(0.8, 0.8, 0.8))]), [[0.5] * 3, [0] * 3, [0] * 3]
    lit, _ = draw(sheet, view(azimuth, ambient=0, light_colour=light))
    behind, _ = draw(sheet, view(azimuth, ambient=0, light_colour=light, light_direction=(0, 0, -1)))
    assert lit.mean() == pytest.approx(204 * 0.5 ** (1 / 2.2), abs=5)
    assert behind.max() < 12


def test_the_nearer_surface_wins_along_an_intersection(draw):
    slanted = WALL + np.outer(WALL[:, 0], (0, 0.3, 0))  # nearer on the left
    mesh = pack([Surface(WALL, QUAD, colour=(1, 0, 0)), Surface(slanted, QUAD, colour=(0, 1, 0))])
    image, _ = draw(mesh, view(distance=50))
    assert (image[48, 5:46, 1] > 250).all() and (image[48, 50:90, 0] > 250).all()


def test_edges_are_anti_aliased_and_cover_the_right_area(draw):
    _, coverage = draw(scenes.textured(WALL), view(tilt=20))
    turned = np.radians(20)
    assert coverage.mean() / 255 == pytest.approx(1 / (np.cos(turned) + np.sin(turned)) ** 2, abs=0.002)
    assert len(np.unique(coverage)) == 5


def test_a_floor_that_passes_the_camera_is_clipped_not_wrapped(draw):
    mesh, views = scenes.textured(FLOOR), view(elevation=20, distance=0.2)
    image, coverage = draw(mesh, views)
    assert frame(views, [mesh], 96).nearest[0] < 0
    x, y = pixel_of(mesh, views, (0.2, -0.2, 0), 96).astype(int)
    assert np.abs(image[y, x] - (255, 255, 0)).max() < 10
    assert (coverage[y:] == 255).all()


def test_from_inside_a_box_every_pixel_is_covered(draw):
    _, coverage = draw(pack([scenes.cube()]), view(33, 21, 7, distance=0.1))
    assert (coverage == 255).all()


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), size=st.integers(9, 70))
def test_a_convex_solid_has_no_cracks_and_a_tight_crop(draw, seed, size):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(300, 3))
    ball = pack([scenes.solid(points / np.linalg.norm(points, axis=1, keepdims=True))])
    _, coverage = draw(ball, view(*rng.uniform(-90, 90, 3)), size)
    from_centre = np.hypot(*(np.indices((size, size)) + 0.5 - size / 2))
    assert (coverage[from_centre < 0.45 * size - 1] == 255).all()
    assert all(border.any() for border in (coverage[0], coverage[-1], coverage[:, 0], coverage[:, -1]))
    assert coverage[0, 0] == 0


def test_paint_and_the_background_window(draw, tmp_path):
    Image.fromarray(QUADRANTS.repeat(50, 0).repeat(70, 1)).save(tmp_path / "quadrants.PNG")
    backgrounds, mesh = Backgrounds.open(tmp_path), scenes.textured(WALL)
    small = {"margins": 2, "painted": True, "palette": (0.2, 0.4, 0.6)}
    image, _ = draw(mesh, view(**small), backgrounds=backgrounds)
    assert np.abs(image[48, 48] - (51, 102, 153)).max() <= 2
    assert np.abs(image[10::76, 10::76] - QUADRANTS).max() <= 1
    image, _ = draw(mesh, view(**small, window=(1, 0, -1, 0.4)), backgrounds=backgrounds)
    assert np.abs(image[10::76, 10::76] - QUADRANTS[0, ::-1]).max() <= 1
    image, _ = draw(mesh, view(painted=True, palette=1, pattern=0), backgrounds=backgrounds)
    assert np.abs(image[24::48, 24::48] - QUADRANTS).max() <= 3
