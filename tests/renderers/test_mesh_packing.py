import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renderers.errors import InputError
from renderers.meshes import packed
from renderers.meshes.packing import pack
from renderers.meshes.surface import Surface

POINTS = np.array([(0, 0, 0), (2, 0, 0), (0, 3, 0), (0, 0, 6)], float)  # the box's diagonal is 7
FACES = np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])


@pytest.mark.parametrize("twin", [(0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_twin_faces_become_one_with_both_materials_and_uv(twin):
    texture = np.zeros((2, 2, 3), np.uint8)
    uv = np.array([(0.125, -0.25), (0.5, -0.25), (0.125, -0.75)])
    front = Surface(POINTS[:3], np.array([(0, 1, 2)]), (1, 0, 0), texture, uv)
    back = Surface(POINTS[:3], np.array([twin]), (0, 0, 1), texture, uv + np.array([0.25, 0]))
    mesh = pack([front, back])
    (look,) = mesh.section(packed.LOOKS)
    materials = mesh.section(packed.MATERIALS)[look[packed.LOOK_MATERIAL :][:2]]
    assert materials[:, packed.MATERIAL_COLOUR].tolist() == [0x0000FF, 0xFF0000]
    assert materials[:, packed.MATERIAL_TEXTURE].tolist() == [0, 0]
    details = mesh.section(packed.DETAILS)[look[packed.LOOK_DETAIL :]]
    assert details[:, : packed.DETAIL_COLOURS].view(np.float32).tolist() == [
        [0.125, 0.25, 0.5, 0.25, 0.125, 0.75],
        [0.375, 0.25, 0.75, 0.25, 0.375, 0.75],
    ]


@given(st.sampled_from([1e-6, 1e-3, 1, 1e3, 1e6]), st.floats(-1e7, 1e7))
def test_units_and_position_do_not_matter(scale, shift):
    mesh = pack([Surface((POINTS + shift) * scale, FACES)])
    assert np.allclose(mesh.vertices[mesh.faces], (POINTS[FACES] - (1, 1.5, 3)) / 7, atol=1e-6)
    assert mesh.placement / scale == pytest.approx([shift + 1, shift + 1.5, shift + 3, 7], abs=1e-6)


def test_faces_without_area_or_finite_corners_are_dropped_before_framing():
    points = np.vstack([POINTS, (np.nan, 0, 0), (np.inf, 0, 0), (900, 0, 0)])
    broken = np.array([(0, 1, 4), (0, 1, 5), (0, 1, 6), (6, 6, 2)])
    mesh = pack([Surface(points, np.vstack([broken, FACES]))])
    assert (len(mesh.faces), mesh.placement[3]) == (4, 7)
    with pytest.raises(InputError, match="no triangles"):
        pack([Surface(points, broken)])


def test_a_flat_mesh_has_a_hull_and_normals():
    around = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    points = np.vstack([np.column_stack([np.cos(around), np.sin(around), 0 * around]), (0, 0, 0)])
    mesh = pack([Surface(points, np.array([(k, (k + 1) % 100, 100) for k in range(100)]))])
    assert np.allclose(np.ptp(mesh.hull, axis=0), (0.5**0.5, 0.5**0.5, 0))
    assert (mesh.section(packed.LOOKS)[:, :3] == 512 + (512 << 10) + (1023 << 20)).all()
    assert mesh.plain
