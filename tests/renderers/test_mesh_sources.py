import json
import time
from collections import Counter
from pathlib import Path

import pytest

from renderers.classes import PASCAL_CLASSES
from renderers.errors import InputError
from renderers.meshes.sources import find_meshes

V2 = "models/model_normalized.obj"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).touch()


def found(*paths, **axes):
    return [(s.class_name, s.path.name, s.up + s.front) for s in find_meshes(paths, **axes)]


def test_classes_are_in_the_published_order():
    names = "aeroplane bicycle boat bottle bus car chair diningtable motorbike sofa train tvmonitor"
    assert " ".join(PASCAL_CLASSES) == names


@pytest.mark.parametrize(
    ("folder", "count", "chairs", "axes"),
    [
        ("shapenet_v1", 3, 1, "+y+x"),
        ("shapenet_v2", 56, 18, "+y-z"),
        ("pascal3d_cad", 74, 10, "+z-y"),
        ("pascal3d_cad/CAD", 74, 10, "+z-y"),
    ],
)
def test_real_layouts_bring_classes_and_axes(data, folder, count, chairs, axes):
    classes, _, all_axes = zip(*found(data / "pose" / folder), strict=True)
    assert (len(classes), Counter(classes)["chair"], set(all_axes)) == (count, chairs, {axes})
    assert set(classes) <= set(PASCAL_CLASSES)


@pytest.mark.parametrize(
    ("file", "axes"),
    [("03001627/a1/model.obj", "+y+x"), (f"03001627/a1/{V2}", "+y-z"), ("CAD/chair/01.off", "+z-y")],
)
def test_any_part_of_a_known_tree_keeps_its_class_and_axes(tmp_path, file, axes):
    touch(tmp_path, f"tree/{file}")
    path = tmp_path / "tree" / file
    for part in (path, *(tmp_path / parent for parent in Path("tree", file).parents)):
        assert found(part) == [("chair", path.name, axes)], part


def test_a_full_shapenet_gives_the_pascal_classes_and_others_when_named(tmp_path):
    touch(tmp_path, f"04530566/a/{V2}", "04530566/a/models/points.ply", "04530566/a/copy.glb", "04530566/b/")
    touch(tmp_path, f"03797390/m/{V2}", "screenshots/")
    assert found(tmp_path) == [("boat", "model_normalized.obj", "+y-z")]
    assert found(tmp_path / "04530566") == found(tmp_path)
    assert found(tmp_path / "03797390")[0][0] == "03797390"
    (tmp_path / "taxonomy.json").write_text(json.dumps([{"synsetId": "03797390", "name": "mug,beaker"}]))
    assert [row[0] for row in found(tmp_path, tmp_path / "03797390")] == ["boat", "mug"]


def test_a_renamed_synset_keeps_v2_axes_and_a_date_is_no_synset(tmp_path):
    touch(tmp_path, f"seats/a/{V2}", "20240101/scan/model.obj")
    assert found(tmp_path) == [("20240101", "model.obj", "+y+z"), ("seats", "model_normalized.obj", "+y-z")]


def test_a_pascal3d_release_is_read_through_its_cad_folder(tmp_path):
    touch(tmp_path, "CAD/car/01.off", "CAD/car.mat", "Images/car_pascal/a.jpg", "Anchor/car/01_wheel.off")
    assert found(tmp_path) == [("car", "01.off", "+z-y")]


def test_a_folder_per_class_counts_nested_files_and_ignores_strays(tmp_path):
    touch(tmp_path, "mug/b.OBJ", "mug/old/a.glb", "mug/._b.OBJ", "cup/a.stl", "cup/a.txt", "Textures/a.png")
    touch(tmp_path, ".DS_Store", "__MACOSX/mug/b.obj", ".git/x.obj")
    assert found(tmp_path) == [("cup", "a.stl", "+y+z"), ("mug", "b.OBJ", "+y+z"), ("mug", "a.glb", "+y+z")]


def test_a_flat_folder_has_a_class_per_file(tmp_path, monkeypatch):
    touch(tmp_path, "mug.obj", "cup.ply", "mug_maps/mug.png")
    monkeypatch.chdir(tmp_path)
    assert found(Path()) == [("cup", "cup.ply", "+y+z"), ("mug", "mug.obj", "+y+z")]
    assert [source.path for source in find_meshes([Path("mug.obj")])] == [tmp_path / "mug.obj"]


def test_links_name_classes_and_no_file_counts_twice(tmp_path):
    touch(tmp_path, "store/x1/a.obj", "store/03001627/m/model.obj", "set/")
    (tmp_path / "set/mug").symlink_to(tmp_path / "store/x1")
    (tmp_path / "set/v1").symlink_to(tmp_path / "store/03001627")
    (tmp_path / "store/x1/b.obj").symlink_to("a.obj")
    (tmp_path / "store/x1/loop").symlink_to(tmp_path / "set")
    expected = [("mug", "a.obj", "+y+z"), ("chair", "model.obj", "+y+x")]
    assert found(tmp_path / "set", tmp_path / "store/x1/a.obj") == expected


def test_axes_come_from_options_then_file_then_class_then_folder(tmp_path):
    touch(tmp_path, "cup/a.obj", "no/b.obj", "no/c.obj")
    (tmp_path / "meshes.yaml").write_text("up: Z\nfront: -y\nclasses: {no: {front: +x}}\nfiles: {no/c.obj: {up: y}}")
    assert [row[2] for row in found(tmp_path)] == ["+z-y", "+z+x", "+y+x"]
    assert found(tmp_path / "no/b.obj") == [("b", "b.obj", "+z+x")]
    assert [row[2] for row in found(tmp_path, front="-x")] == ["+z-x", "+z-x", "+y-x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("upp: +z", "unknown key 'upp'"),
        ("classes: {mug: {symmetry: 0}}", "symmetry is '0'"),
        ("classes: {mugs: {up: +x}}", "'mugs' is not in"),
        ("files: {mug/b.obj: {up: +x}}", "'mug/b.obj' is not in"),
        ("classes: [mug]", "expected `key: value`"),
        ("up: top", "'top', not an axis"),
        ("up: +z", "lie on one axis"),
        ("up: [", "cannot be read as YAML"),
    ],
)
def test_a_wrong_meshes_yaml_is_refused(tmp_path, text, message):
    touch(tmp_path, "mug/a.obj")
    (tmp_path / "meshes.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as refusal:
        find_meshes([tmp_path])
    assert "meshes.yaml" in str(refusal.value)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ([], "gone", "gone: No such file"),
        (["set/notes.txt"], "set", "set: holds no meshes"),
        (["a.fbx"], "a.fbx", "a.fbx: not a mesh file"),
        (["set/mug/a.obj", "set/cup/a.fbx"], "set", "cup: this class folder holds no meshes"),
        (["set/CAD/car/01.off", "set/CAD/bus/"], "set", "bus: this class folder holds no meshes"),
        ([f"set/03001627/a/{V2}", "set/02958343/"], "set", "02958343: this class folder"),
    ],
)
def test_bad_paths_are_named(tmp_path, files, given, message):
    touch(tmp_path, *files)
    with pytest.raises(InputError, match=message):
        find_meshes([tmp_path / given])


def test_a_large_tree_is_listed_quickly(tmp_path):
    touch(tmp_path, *(f"03001627/{number}/{V2}" for number in range(1000)))
    start = time.process_time()
    assert len(find_meshes([tmp_path])) == 1000
    assert time.process_time() - start < 1
