import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from renderers.classes import PASCAL_CLASSES
from renderers.errors import InputError
from renderers.meshes import cache, library, packed, workers
from renderers.meshes.library import MeshLibrary
from renderers.meshes.sources import find_meshes

OBJ = "v 0 0 0\nv 1 0 0\nv 0 2 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1\n"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    library._mapped.cache_clear()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "set"


def write(folder, *names, text=OBJ):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run_script(tmp_path, text):
    (tmp_path / "script.py").write_text(text)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_classes_are_in_pascal_order_then_sorted(folder):
    write(folder, "anvil/a.obj", "sofa/a.obj", "car/a.obj", "car/b.obj")
    steps = []
    meshes = MeshLibrary.open([folder], progress=lambda *step: steps.append(step))
    assert meshes.classes == ("car", "sofa", "anvil")
    assert meshes.class_of.tolist() == [2, 0, 0, 1]
    assert (len(meshes), meshes.names[0]) == (4, str(folder / "anvil/a.obj"))
    assert meshes.plain.all() and steps == [(done, 4) for done in range(5)]
    assert type(meshes[0].words) is np.ndarray and not meshes[0].words.flags.writeable


def test_unreadable_meshes_are_skipped_until_a_class_has_none(folder):
    write(folder, "mug/good.obj", "cup/good.obj")
    write(folder, "mug/bad.off", text="rubbish")
    (folder / "mug/link.obj").symlink_to("gone.obj")
    for _ in ("cold", "warm"):
        meshes = MeshLibrary.open([folder])
        assert len(meshes) == 2
        assert meshes.skipped == (
            f"{folder}/mug/bad.off: it cannot be read as OFF (it does not start with OFF)",
            f"{folder}/mug/link.obj: it cannot be opened (No such file or directory)",
        )
    assert MeshLibrary.open([folder / "mug"]).classes == ("good",)
    write(folder, "cup/good.obj", text="")
    with pytest.raises(InputError, match=r"class 'cup' has no readable mesh.*good\.obj: it has no faces"):
        MeshLibrary.open([folder])
    with pytest.raises(InputError, match="no mesh can be read"):
        MeshLibrary.open([folder / "cup"])


def test_the_cache_follows_the_mesh_its_axes_its_library_and_its_textures(folder):
    def reopen(**axes):
        meshes = MeshLibrary.open([folder], **axes)
        assert MeshLibrary.open([folder], progress=pytest.fail, **axes).notes == meshes.notes
        return meshes[0], "".join(meshes.notes)

    write(folder, "a.obj", text="mtllib a.mtl\n" + OBJ)
    mesh, note = reopen()
    assert mesh.plain and "a.mtl is missing" in note

    write(folder, "a.mtl", text="newmtl m\nKd 0 1 0\nmap_Kd t.png")
    mesh, note = reopen()
    assert mesh.section(packed.MATERIALS)[0, 0] == 0x00FF00 and "t.png is missing" in note

    for seconds, red in enumerate([10, 20]):
        Image.new("RGB", (1, 1), (red, 0, 0)).save(folder / "T.png")
        os.utime(folder / "T.png", (seconds, seconds))
        mesh, note = reopen()
        assert (mesh.section(packed.TEXELS)[0, 0] & 0xFFFFFF, note) == (red, "")

    assert np.ptp(mesh.vertices, axis=0).argmax() == 2
    assert np.ptp(reopen(up="+z", front="-y")[0].vertices, axis=0).argmax() == 1
    write(folder, "a.obj", text=OBJ.replace("v 1 0 0", "v 30 0 0"))
    assert np.ptp(reopen()[0].vertices, axis=0).argmax() == 0


def test_new_code_parses_again(folder, monkeypatch):
    write(folder, "a.obj")
    MeshLibrary.open([folder])
    patterns = cache.PACKING_CODE + cache.LOADING_CODE + cache.SHAPE_CODE
    assert all(any(cache.PACKAGE.glob(pattern)) for pattern in patterns)
    monkeypatch.setattr(cache, "LOADING_CODE", cache.LOADING_CODE[1:])
    assert cache.look_up(find_meshes([folder])[0], cache.cache_folder()) is None


def test_a_pickled_library_rebuilds_what_the_cache_has_lost(folder):
    write(folder, "a.obj")
    meshes = MeshLibrary.open([folder])
    words = meshes[0].words.copy()
    sent = pickle.dumps(meshes)
    assert b"numpy" not in sent and len(sent) < 1000

    for lose in (lambda path: os.truncate(path, 200), lambda path: shutil.rmtree(path.parent)):
        library._mapped.cache_clear()
        lose(next(cache.cache_folder().glob("*.npy")))
        assert np.array_equal(pickle.loads(sent)[0].words, words)

    library._mapped.cache_clear()
    shutil.rmtree(cache.cache_folder())
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="Every node needs the meshes"):
        pickle.loads(sent)[0]


def test_mapped_meshes_hold_no_files_open(folder):
    write(folder, *(f"{number}.obj" for number in range(20)))
    meshes = MeshLibrary.open([folder])
    before = len(list(Path("/dev/fd").iterdir()))
    kept = [meshes[index] for index in range(len(meshes))]
    assert len(list(Path("/dev/fd").iterdir())) <= before
    assert all(len(mesh.faces) == 1 for mesh in kept)


def test_a_script_without_a_main_guard_parses_in_workers_and_a_warm_one_imports_no_parser(folder, tmp_path):
    write(folder, "a.obj", "b.obj", "c.obj")
    write(folder, "d.obj", text="")
    for seconds in (100, 0):  # the second run would parse in its own process if it had to
        script = f"""
import os, sys
from renderers.meshes import library, workers
os.sched_getaffinity = lambda process: [0, 1]
workers.SECONDS_PER_MESH = {seconds}
meshes = library.MeshLibrary.open([{str(folder)!r}])
print(meshes.classes, len(meshes.skipped), len(meshes[2].faces), "trimesh" in sys.modules)
print("scipy" in sys.modules)
"""
        assert run_script(tmp_path, script) == "('a', 'b', 'c') 1 1 False\nFalse\n"


def test_a_killed_worker_loses_only_its_mesh(folder):
    write(folder, "a.obj")
    (source,) = find_meshes([folder])
    worker = workers._Worker()
    try:
        record = worker.build(source)
        worker._process.kill()
        worker._process.wait()
        assert "signal 9" in worker.build(source).failure
        assert worker.build(source) == record
    finally:
        assert worker.stop() == 0


def test_real_meshes_open_from_the_cache_without_parsing(data, monkeypatch):
    folders = [data / "pose/shapenet_v1", data / "pose/shapenet_v2/04379243"]
    MeshLibrary.open(folders)
    monkeypatch.setattr("renderers.meshes.library.build_all", lambda missing: pytest.fail("parsed") if missing else ())
    meshes = MeshLibrary.open(folders)
    assert (meshes.notes, meshes.skipped) == ((), ())
    chair = meshes[meshes.class_of.tolist().index(meshes.classes.index("chair"))]
    assert len(chair.faces) == 2678  # of 5,356 in the file, which has both windings
    assert len(chair.section(packed.TEXELS)) and len(meshes[3].section(packed.TEXELS))  # v1's and v2's


def test_built_in_variants_are_numbered_and_cached(monkeypatch):
    meshes = MeshLibrary.built_in(2, first=3)
    assert meshes.classes == PASCAL_CLASSES
    assert meshes.class_of.tolist() == np.arange(12).repeat(2).tolist()
    assert meshes.names[10:12] == ("built-in/car/3", "built-in/car/4")
    assert not np.array_equal(meshes[10].words, meshes[11].words)
    monkeypatch.setattr(cache, "build", pytest.fail)
    assert np.array_equal(MeshLibrary.built_in(1, first=4)[5].words, meshes[11].words)
    with pytest.raises(InputError, match="at least 1"):
        MeshLibrary.built_in(0)
