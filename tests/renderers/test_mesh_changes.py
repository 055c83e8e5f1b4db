"""Edits that keep a file's size and time, under the cache and under a job."""

import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.meshes import cache, library
from renderers.meshes.library import MeshLibrary
from tests.renderers.test_mesh_loading import TEXTURED, write

EDITS = [
    ("a.obj", b"v 1 0 0", b"v 7 0 0"),
    ("a.mtl", b"-s 1 1", b"-s 2 1"),
    ("t.bmp", b"\x03\x02\x01", b"\x09\x02\x01"),
]


def write_set(folder):
    write(folder / "a.obj", TEXTURED)
    write(folder / "a.mtl", "newmtl m\nmap_Kd -s 1 1 t.bmp")
    Image.new("RGB", (1, 1), (1, 2, 3)).save(folder / "t.bmp")
    return folder


def edit(path, old, new):
    """As `cp -p` or an archive with fixed times would leave it."""
    before, content = path.stat(), path.read_bytes()
    assert old in content and len(old) == len(new)
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock of files moves in steps
        path.write_bytes(content.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    return write_set(tmp_path / "set")


def entries():
    return [len(list(cache.cache_folder().glob(pattern))) for pattern in ("*.npy", "*.json")]


@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_an_edit_is_parsed_and_a_copy_has_the_same_content(folder, tmp_path, name, old, new):
    before = MeshLibrary.open([folder])
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    edit(folder / name, old, new)
    after = MeshLibrary.open([folder])
    assert not np.array_equal(before[0].words, after[0].words)
    assert after.contents() != before.contents() == MeshLibrary.open([copy]).contents()


@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_another_node_does_not_draw_a_changed_mesh(folder, name, old, new):
    sent = pickle.dumps(MeshLibrary.open([folder]))
    shutil.rmtree(cache.cache_folder())
    edit(folder / name, old, new)
    with pytest.raises(InputError, match=r"a\.obj.*have changed since the job began"):
        pickle.loads(sent)[0]
    edit(folder / name, new, old)
    assert len(pickle.loads(sent)[0].faces) == 1


def test_nor_changed_backgrounds(folder):
    sent = pickle.dumps(Backgrounds.open(folder))
    edit(folder / "t.bmp", *EDITS[2][1:])
    with pytest.raises(InputError, match="have changed since"):
        pickle.loads(sent).picture(0)
    edit(folder / "t.bmp", *EDITS[2][:0:-1])
    assert (pickle.loads(sent).picture(0) == (1, 2, 3)).all()


def test_a_replaced_entry_stays_while_a_job_may_draw_it_and_then_goes(folder):
    name, old, new = EDITS[0]
    running = MeshLibrary.open([folder])
    edit(folder / name, old, new)
    MeshLibrary.open([folder])
    library._mapped.cache_clear()
    assert running[0].placement[3] == pytest.approx(2**0.5) and entries() == [2, 1]
    edit(folder / name, new, old)
    MeshLibrary.open([folder])
    del running
    assert MeshLibrary.open([folder], progress=pytest.fail)[0].placement[3] == pytest.approx(2**0.5)
    assert entries() == [1, 1]
