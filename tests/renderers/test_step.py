import sys

import numpy as np
import pytest

from renderers.errors import InputError
from renderers.meshes.library import MeshLibrary
from renderers.meshes.packed import MATERIAL_COLOUR, MATERIALS
from renderers.meshes.sources import find_meshes
from tests.renderers.step_files import UNITS, cylinder


@pytest.mark.parametrize("unit", UNITS)
def test_a_part_is_in_millimetres_and_keeps_its_axes(tmp_path, unit):
    (tmp_path / "pin.STP").write_text(cylinder(unit))
    mesh = MeshLibrary.open([tmp_path], up="+z", front="-y")[0]
    points = (mesh.vertices * mesh.placement[3] + mesh.placement[:3]) / {"mm": 1, "m": 1000, "inch": 25.4}[unit]
    assert np.hypot(points[:, 0] - 20, points[:, 1]) == pytest.approx(5, abs=1e-3)
    assert set(points[:, 2].round(3)) == {0, 30}
    assert 80 < len(mesh.faces) < 400 and mesh.plain


def test_a_parts_colour_is_kept(tmp_path):
    style = """#70=COLOUR_RGB('',1.,0.,0.);#71=FILL_AREA_STYLE_COLOUR('',#70);#72=FILL_AREA_STYLE('',(#71));
#73=SURFACE_STYLE_FILL_AREA(#72);#74=SURFACE_SIDE_STYLE('',(#73));#75=SURFACE_STYLE_USAGE(.BOTH.,#74);
#76=PRESENTATION_STYLE_ASSIGNMENT((#75));#77=STYLED_ITEM('',(#76),#10);
#78=MECHANICAL_DESIGN_GEOMETRIC_PRESENTATION_REPRESENTATION('',(#77),#93);
"""
    (tmp_path / "pin.step").write_text(cylinder("mm").replace("#91=", f"{style}#91="))
    assert MeshLibrary.open([tmp_path])[0].section(MATERIALS)[:, MATERIAL_COLOUR].tolist() == [0x0000FF]


def test_a_broken_file_is_named_and_an_exported_part_counts_once(tmp_path, capfd):
    (tmp_path / "pin.step").write_text(cylinder("mm"))
    (tmp_path / "cut.step").write_text(cylinder("mm")[:700])
    (tmp_path / "flag.step").write_text(cylinder("mm"))
    (tmp_path / "flag.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    meshes = MeshLibrary.open([tmp_path])
    assert meshes.names == (str(tmp_path / "flag.obj"), str(tmp_path / "pin.step"))
    assert len(meshes.skipped) == 1 and "cut.step" in meshes.skipped[0]
    assert capfd.readouterr().out == ""


def test_the_missing_extra_is_named_and_not_remembered(tmp_path, monkeypatch):
    (tmp_path / "pin.step").write_text(cylinder("mm"))
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "cascadio", None)
        with pytest.raises(InputError, match=r"pin\.step.*step extra"):
            MeshLibrary.open([tmp_path])
    assert MeshLibrary.open([tmp_path]).classes == ("pin",)


@pytest.mark.parametrize(
    ("used", "ignored"),
    [
        ("a.stl b.step", "a.step step/a.step step/c.step"),
        ("bolt/a.stl nut/b.stl", "assembly.step bolt/c.step nut/cad/d.stp"),
        ("bolt/a.stl nut/b.step", ""),
        ("a.step", ""),
    ],
)
def test_step_files_leave_a_complete_folders_classes_alone(tmp_path, used, ignored):
    for name in f"{used} {ignored}".split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [source.path for source in find_meshes([tmp_path])] == [tmp_path / name for name in used.split()]
