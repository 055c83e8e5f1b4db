"""A mesh's materials, textures and buffers come from its own dataset's folder."""

import numpy as np
import pytest

from renderers.errors import InputError
from renderers.meshes import packed
from renderers.meshes.library import MeshLibrary
from tests.renderers.test_mesh_loading import TEXTURED, glb, ply, png, write

OUTSIDE = "lies outside the meshes' folder"
NAMES = [
    "{root}/images/t.png",
    "../../images/t.png",
    r"..\..\IMAGES\T.PNG",
    "../../set-2/t.png",
    "link.png",
    "linked/t.png",
    "linked/../images/t.png",
]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Beside the dataset `set` lie files that it must not reach; its links lead to them."""
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / ".cache"))
    for name in ("images/t.png", "set-2/t.png"):
        write(tmp_path / name, png())
    (tmp_path / "set/mug").mkdir(parents=True)
    (tmp_path / "set/mug/link.png").symlink_to(tmp_path / "images/t.png")
    (tmp_path / "set/mug/linked").symlink_to(tmp_path / "images")
    return tmp_path


def textured(folder, kind, name):
    if kind == "obj":
        write(folder / "a.mtl", f"newmtl m\nmap_Kd {name}")
        return write(folder / "a.obj", TEXTURED)
    if kind == "ply":
        faces = ["3 0 1 3 6 0 0 1 0 1 1", "3 0 3 4 6 0 0 1 0 1 1"]
        text = ply(faces, "property list uchar float texcoord\n", f"comment TextureFile {name}\n")
        return write(folder / "a.ply", text)
    return write(folder / "a.glb", glb({"baseColorTexture": {"index": 0, "texCoord": 1}}, images=[{"uri": name}]))


def opened(path):
    """Whether the mesh got its texture, and the notes."""
    meshes = MeshLibrary.open([path])
    return bool(len(meshes[0].section(packed.TEXELS))), "".join(meshes.notes)


@pytest.mark.parametrize("kind", ["obj", "ply", "glb"])
@pytest.mark.parametrize("name", NAMES)
def test_a_texture_outside_is_not_read_until_its_folder_is_named_too(root, kind, name):
    textured(root / "set/mug", kind, name.format(root=root))
    has_texture, notes = opened(root / "set")
    assert not has_texture and OUTSIDE in notes
    for folder in ("images", "set-2"):  # so that neither is a class without meshes
        textured(root / folder, "obj", "t.png")
    whole = MeshLibrary.open([root])
    assert whole.notes == () and all(len(whole[index].section(packed.TEXELS)) for index in range(len(whole)))
    assert not opened(root / "set")[0], "the cache holds what was read under the wider folder"


@pytest.mark.parametrize("name", ["{root}/images/a.mtl", "../../images/a.mtl", "linked/a.mtl"])
def test_nor_is_a_material_library_or_a_buffer(root, name):
    name = name.format(root=root)
    write(root / "images/a.mtl", "newmtl m\nKd 1 0 0\n".ljust(84))
    mesh = write(root / "set/mug/a.obj", TEXTURED.replace("a.mtl", name))
    meshes = MeshLibrary.open([root / "set"])
    assert meshes.plain.all() and OUTSIDE in meshes.notes[0]
    mesh.unlink()
    write(root / "set/mug/a.glb", glb({}, buffers=[{"uri": name, "byteLength": 84}]))
    with pytest.raises(InputError, match=OUTSIDE):
        MeshLibrary.open([root / "set"])


def test_a_copy_inside_stands_in_for_the_file_outside(root):
    textured(root / "set/mug", "obj", f"{root}/images/t.png")
    write(root / "set/textures/t.png", png(np.full((1, 1, 3), 7, np.uint8)))
    assert MeshLibrary.open([root / "set"])[0].section(packed.TEXELS)[0, 0] & 0xFFFFFF == 0x070707


def test_a_file_named_alone_reaches_the_textures_beside_its_folder_and_no_further(root):
    write(root / "set/textures/wood.png", png())
    assert opened(textured(root / "set/mug", "obj", "../textures/wood.png")) == (True, "")
    assert not opened(root / "set/mug")[0]
    assert not opened(textured(root / "set/mug", "obj", "../../images/t.png"))[0]


def test_a_shapenet_model_keeps_its_images_however_it_is_named(root):
    model = root / "03001627/abc"
    write(model / "images/t.png", png())
    mesh = textured(model / "models", "obj", "../images/t.png").rename(model / "models/model_normalized.obj")
    assert [opened(path) for path in (mesh, *mesh.parents[:3])] == [(True, "")] * 4


def test_linked_meshes_keep_their_own_files_and_open_them_to_no_other(root):
    write(root / "store/maps/t.png", png())
    textured(root / "store/deep", "obj", "../maps/t.png")
    (root / "set/cup").symlink_to(root / "store")
    (root / "set/jug").mkdir()
    (root / "set/jug/b.obj").symlink_to(textured(root / "images", "obj", "t.png"))
    (root / "set/mug/linked").unlink()
    textured(root / "set/mug", "obj", "../cup/maps/t.png")
    meshes = MeshLibrary.open([root / "set"])
    assert dict(zip(meshes.classes, meshes.plain, strict=True)) == {"cup": False, "jug": False, "mug": True}
