"""Files as people leave them, from the folder on disk to what a run would read."""

import re
from unicodedata import normalize

import numpy as np
import pytest
import trimesh
from PIL import Image

from raypipe.pose.crops import read_crops
from raypipe.pose.detection_files import read_image_order
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.photos import read_photos
from raypipe.pose.scene import Scene
from raypipe.pose.settings import PoseSettings
from raypipe.settings import build, read_yaml
from raypipe.web.decoding import read_packed
from raypipe.web.lists import read_list
from renderers.errors import InputError
from renderers.meshes import packed
from renderers.meshes.library import MeshLibrary
from renderers.meshes.sources import find_meshes
from tests.renderers.test_mesh_loading import TEXTURED, png, write

POINTS = np.array([(0, 0, 0), (2, 0, 0), (0, 3, 0), (0, 0, 6)], float)
FACES = np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])
KINDS = ["obj", "off", "ply", "stl", "stl_ascii", "glb"]
STRAYS = (".DS_Store", "Thumbs.db", "desktop.ini", "._a.OBJ", "._a.PNG", "notes.txt", "__MACOSX/x/._a.PNG")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "Mes données [2]"


def litter(root):
    for place in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for name in STRAYS:
            write(place / name, b"\0\5\x16\7")


def test_a_pose_run_on_untidy_folders_and_tables(folder):
    stored = "cre\N{COMBINING GRAVE ACCENT}me pot"  # as macOS spells it
    write(folder / f"3D/{stored}/vue 1.OBJ", TEXTURED.replace("a.mtl", "matière 1.mtl"))
    write(folder / f"3D/{stored}/Matière 1.MTL", "newmtl m\r\nmap_Kd maps\\bois été.png\r\n")
    write(folder / f"3D/{stored}/Maps/bois été.PNG", png())
    write(folder / "fonds/été 1.PNG", png())
    write(folder / "photos/à la mer/1 b.PNG", png())
    table = "Image;Class;Azimuth;Elevation;Tilt;xmin;ymin;xmax;ymax\r\n"
    table += "".join(f"à la mer\\1 b.PNG;Crème pot;{view};-9;-9;1;1,0\r\n" for view in ("360;-5;-360", "-90;0;270"))
    write(folder / "photos/VAL 1.CSV", table.encode("utf-8-sig"))
    litter(folder)

    paths = {"meshes": [folder / "3D"], "backgrounds": folder / "fonds", "val": folder / "photos/VAL 1.CSV"}
    inputs = PoseInputs.open(build(PoseSettings, paths, {"view_prior": paths["val"]}))
    meshes, backgrounds, val = inputs.scene.meshes, inputs.scene.backgrounds, inputs.val
    assert (meshes.classes, len(meshes), meshes.notes, meshes.skipped) == ((stored,), 1, (), ())
    assert len(meshes[0].section(packed.TEXELS)) and (len(backgrounds), backgrounds.skipped) == (1, ())
    assert val.classes == (stored, stored) and val.angles_deg.tolist() == [[0, -5, 0], [270, 0, -90]]
    assert (read_crops(val.images, val.boxes, 4) == (255, 0, 0)).all()


def test_an_untidy_image_list_is_its_folder(folder):
    for name, level in (("crème brûlée/été 1.PNG", 10), ("hot dog/deep/b.JPEG", 200)):
        Image.new("L", (4, 4), level).save(write(folder / name, b""))
    write(folder / "LIST 1.CSV", "Image,Label\ncrème brûlée\\été 1.PNG,crème brûlée\n.\\hot dog\\deep\\b.JPEG,hot dog")
    litter(folder)
    for data in (folder, folder / "LIST 1.CSV"):
        images = read_list(str(data), "train")
        pixels, _, broken = read_packed(images, np.arange(len(images)), 4, "squash")
        assert (images.classes, images.labels.tolist()) == (("crème brûlée", "hot dog"), [0, 1])
        assert (pixels[:, 0].tolist(), broken) == ([10, 200], {})


@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_however_they_are_stored(folder, typed, stored):
    image = write(folder / normalize(stored, "été.png"), png())
    table = write(folder / "t.csv", normalize(typed, "image,class\nété.png,a\nété.png,b"))
    assert read_photos(table, "target").images == (image, image)
    assert read_list(str(table), "train").source.read(np.arange(1)) == [png()]


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ("cat dog CAT cat", "line 4: the label 'CAT' looks like 'cat'"),
        ("cat. cat cat", "line 2: the label 'cat.' looks like 'cat'"),
        ("\xe9 e\u0301", "line 3: .* looks like"),
        ("1 2 1.0", "line 4: the label '1.0' looks like '1'"),
        ("cat dog NaN", "line 4: the label 'NaN' looks like a missing"),
        ("cat dog #DIV/0!", "line 4: .* looks like a missing"),
        ("0 1 2? 2", "line 4: .* is not a whole number"),
        ("cat dog none C C++ C# 7", None),
    ],
)
def test_a_label_that_looks_like_a_slip_is_named(folder, caplog, labels, warning):
    table = write(folder / "t.csv", "image,label\n" + "".join(f"a.png,{label}\n" for label in labels.split()))
    assert set(read_list(str(table), "train").classes) == set(labels.split())
    assert re.search(warning, caplog.text) if warning else not caplog.text


def test_files_that_are_found_by_name_may_be_in_capitals(folder, caplog):
    write(folder / "classes.TXT", "cat\ndog")
    assert read_list(str(write(folder / "t.csv", "image,label\na,1\nb,0")), "train").classes == ("cat", "dog")
    read_list(str(write(folder / "t.csv", "image,label\na,1e0\nb,0e0")), "train")
    assert "'1e0' is not among the names" in caplog.text
    write(folder / "VAL_IDS.TXT", "b\na")
    assert read_image_order(folder, ["a", "b"]) == ["b", "a"]
    write(folder / "Meshes.YAML", "{up: +z, front: -y}")
    assert find_meshes([write(folder / "a.obj", "")])[0].up == "+z"


def test_a_point_in_a_box_is_not_guessed_to_mark_decimals(folder):
    Image.new("1", (1600, 1200)).save(write(folder / "a.png", b""))

    def boxes(edges):
        return read_photos(write(folder / "t.csv", f"image;class;xmin;ymin;xmax;ymax\na.png;a;{edges}"), "target").boxes

    with pytest.raises(InputError, match=r"line 2: .*'1\.100'.*thousands"):
        boxes("0;0;1.200;1.100")
    assert boxes("1.125;0;9.5;9").tolist() == [[1.125, 0, 9.5, 9]]
    assert boxes("2.125;0;90;90").tolist() == [[2.125, 0, 90, 90]]


def test_a_prior_names_the_rows_that_it_leaves_out(folder, caplog):
    prior = write(folder / "p.csv", "class,azimuth,elevation\ncar,0,0\ncar.,90,0")
    Scene.open(PoseSettings(meshes=[write(folder / "car.obj", TEXTURED)], view_prior=prior))
    assert "without meshes: 'car.'" in caplog.text


@pytest.mark.parametrize("text", ["seed: 1\nup:\xa0+z", "backbone:\n\xa0\xa0size: 64"])
def test_a_no_break_space_in_yaml_is_named_unless_it_is_in_a_value(folder, text):
    with pytest.raises(InputError, match="line 2 has a no-break space"):
        read_yaml(write(folder / "c.yaml", text))
    assert read_yaml(write(folder / "c.yaml", "data: my\xa0photos")) == {"data": "my\xa0photos"}


def saved(folder, kind, points, faces):
    with np.errstate(invalid="ignore"):
        content = trimesh.Trimesh(points, faces, process=False).export(file_type=kind)
    return MeshLibrary.open([write(folder / f"a.{kind[:3].upper()}", content)])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_millimetres_far_from_the_origin_with_broken_faces_give_the_clean_mesh(folder, kind):
    clean = saved(folder / "clean", kind, POINTS, FACES)
    points = np.vstack([POINTS, (np.nan, 0, 0), (0, np.inf, 0), (900, 0, 0)]) * 1000 + (5e6, -7e6, 1e5)
    untidy = saved(folder / "untidy", kind, points, np.vstack([(0, 1, 4), (0, 1, 5), (0, 1, 6), (6, 6, 2), FACES]))
    np.testing.assert_allclose(untidy.vertices[untidy.faces], clean.vertices[clean.faces], atol=1e-6)
    assert untidy.placement[3] == pytest.approx(7000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_mesh_without_geometry_is_named(folder, kind):
    with pytest.raises(InputError, match=rf"a\.{kind[:3].upper()}: it has no triangles with an area"):
        saved(folder, kind, POINTS, [(0, 0, 1)])
    with pytest.raises(InputError, match=rf"empty\.{kind[:3]}: it (has no faces|cannot be read)"):
        MeshLibrary.open([write(folder / f"empty.{kind[:3]}", "")])
