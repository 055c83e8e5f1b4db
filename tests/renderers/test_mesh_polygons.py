import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renderers.camera import rotation
from renderers.meshes.polygons import triangulate


def assert_covered(outline, angles=(0, 90, 0)):
    """Triangles that all face one way and add up to the shoelace area cover the polygon exactly."""
    x, y = np.array(outline, float).T
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    turn = rotation(*angles)
    points = np.column_stack([x, y, 0 * x]) @ turn.T
    a, b, c = points[triangulate(points[None])[0]].transpose(1, 0, 2)
    areas = np.cross(b - a, c - a) @ turn[:, 2] / 2 * np.sign(area)
    assert areas.min() > -1e-9
    assert areas.sum() == pytest.approx(abs(area))


@given(
    st.lists(st.floats(0.1, 1), min_size=4, max_size=24),
    st.tuples(*[st.integers(0, 359)] * 3),
    st.sampled_from([1, -1]),
)
def test_any_star_is_covered(radii, angles, direction):
    around = direction * np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    assert_covered(np.column_stack([radii * np.cos(around), radii * np.sin(around)]), angles)


@pytest.mark.parametrize(
    "outline",
    [
        [(0, 0), (2, 1), (4, 0), (2, 4)],
        [(0, 0), (1, 0), (2, 0), (3, 0), (3, 2), (2, 2), (2, 1), (2, 1), (1, 1), (1, 2), (0, 2)],
        [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)],
    ],
    ids=["dart", "straight and repeated corners", "hole"],
)
def test_awkward_outlines_are_covered_from_any_start(outline):
    for start in range(len(outline)):
        assert_covered(np.roll(outline, start, axis=0))
        assert_covered(np.roll(outline, start, axis=0)[::-1], (20, 30, 40))


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=5, max_size=10))
def test_tangled_outlines_still_give_triangles(points):
    assert triangulate(np.array([points], float)).shape == (1, len(points) - 2, 3)
