import csv
import io
import json
import struct

import numpy as np
import pytest
from PIL import Image

from renderers.errors import InputError
from renderers.meshes.assets import Assets
from renderers.meshes.loading import load_surfaces
from renderers.meshes.packing import pack
from renderers.meshes.sources import MeshSource, find_meshes

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
TEXTURED = f"mtllib a.mtl\n{TRIANGLE}vt 0 0\nvt 1 0\nvt 0 1\nusemtl m\nf 1/1 2/2 3/3\n"
PICTURE = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (9, 9, 9)]], np.uint8)


def load(path):
    """Surfaces in the file's own axes, and the notes."""
    assets = Assets(path, [str(path.resolve().parent.parent)])
    return load_surfaces(MeshSource(path, "thing", "+z", "-y"), assets), assets.notes


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def png(pixels=PICTURE):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def corners(surfaces):
    return np.concatenate([surface.vertices[surface.faces] for surface in surfaces])


def area_vectors(surfaces):
    a, b, c = corners(surfaces).transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def area(surfaces):
    return np.linalg.norm(area_vectors(surfaces), axis=1).sum()


def is_plain(surface):
    return surface.colour is None and surface.texture is None and surface.vertex_colours is None


@pytest.fixture
def odd(data):
    return lambda name: next((data / "pose/odd_meshes").rglob(name))


def test_every_odd_mesh_has_its_listed_triangles_and_box(data):
    with (data / "pose/MESHES.tsv").open() as file:
        listed = {data / "pose" / row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    sources = find_meshes([data / "pose/odd_meshes"])
    assert len(sources) == 24
    for source in sources:
        row = listed[source.path]
        surfaces, notes = load(source.path)
        points = corners(surfaces)
        box = np.array([row["bbox_min"].split(), row["bbox_max"].split()], float)
        assert len(points) == int(row["triangles"]), source.path
        assert np.allclose([points.min((0, 1)), points.max((0, 1))], box, atol=1e-4), source.path
        assert len(notes) == (row["mtl"] == "missing"), source.path
        assert len(pack(surfaces).faces) > 0


@pytest.mark.parametrize(
    ("name", "expected", "plain"),
    [
        ("testmixed.obj", 6, True),
        ("Cube.off", 6, True),
        ("cube_binary.ply", 6, True),
        ("cube_uv.ply", 24, True),
        ("negative_indices.obj", 24, True),
        ("triangle_with_two_solids.stl", 2.5, True),
        ("box_mat_with_spaces.obj", 6, False),
        ("comments.off", 32, False),
        ("whitespace.off", 32, False),
        ("cubevc.glb", 24, False),
        ("BoxTextured.glb", 6, False),
    ],
)
def test_odd_meshes_have_their_true_area_and_no_invented_colours(odd, name, expected, plain):
    surfaces, _ = load(odd(name))
    assert area(surfaces) == pytest.approx(expected, rel=1e-5)
    assert all(map(is_plain, surfaces)) == plain


@pytest.mark.parametrize("name", ["concave_polygon.obj", "wallhole.obj"])
def test_real_polygons_keep_their_area(odd, name):
    lines = odd(name).read_text().replace("\\\n", " ").splitlines()
    rows = [line.split() for line in lines if line.strip()]
    vertices = np.array([row[1:4] for row in rows if row[0] == "v"], float)
    outlines = [vertices[[int(c.split("/")[0]) - 1 for c in row[1:]]] for row in rows if row[0] == "f"]
    shoelace = sum(np.linalg.norm(np.cross(p, np.roll(p, -1, axis=0)).sum(axis=0)) / 2 for p in outlines)
    assert area(load(odd(name))[0]) == pytest.approx(shoelace)


def test_odd_meshes_have_their_colours(odd):
    assert load(odd("box_mat_with_spaces.obj"))[0][0].colour == (0.2, 0.2, 0.2)
    assert load(odd("nested.glb"))[0][0].colour == pytest.approx([231 / 255] * 3, abs=2e-3)  # 0.8, linear
    (cube,), _ = load(odd("cube_with_vertexcolors.obj"))
    assert (cube.vertex_colours[(cube.vertices == (0, 1, 1)).all(axis=1)] == (224, 0, 10)).all()
    (cube,), _ = load(odd("comments.off"))
    top = cube.faces[(corners([cube])[..., 2] > 0).all(axis=1)]
    assert cube.vertex_colours[top].reshape(-1, 3).tolist() == [[255, 0, 0]] * 6


def test_odd_meshes_have_their_textures(odd):
    skin = load(odd("spider.obj"))[0]
    assert len({id(surface.texture) for surface in skin}) == 4
    assert any(np.array_equal(surface.texture, Image.open(odd("drkwood2.jpg"))) for surface in skin)

    (from_obj,), (from_ply,) = load(odd("fuze.obj"))[0], load(odd("fuze.ply"))[0]
    for bottle in (from_obj, from_ply):
        assert np.array_equal(bottle.texture, Image.open(odd("fuze uv.jpg")))
        assert bottle.colour is None and bottle.vertex_colours is None
    assert np.allclose(from_obj.uv[from_obj.faces], from_ply.uv[from_ply.faces], atol=1e-5)

    textures = [s.texture for s in load(odd("CesiumMilkTruck.glb"))[0] if s.texture is not None]
    assert len(textures) == 3 and textures[0] is textures[1] is textures[2]


@pytest.mark.parametrize(("front", "expected"), [("+x", (-3, -1, 2)), ("-z", (-1, 3, 2)), ("+z", (1, -3, 2))])
def test_files_are_turned_into_the_object_frame(tmp_path, front, expected):
    path = write(tmp_path / "a.obj", "v 1 2 3\nv 0 0 0\nv 1 0 0\nf 1 2 3")
    surfaces = load_surfaces(MeshSource(path, "a", "+y", front), Assets(path, []))
    assert corners(surfaces)[0, 0].tolist() == list(expected)


def test_negative_indices_count_from_where_they_stand(tmp_path):
    text = f"\ufeff{TRIANGLE}f -3 -2 -1\r\n  v\t0 0 5\nv 1 0 5 # top\nv 0 1 5\n\tf -3//1 \\\n-2//1 -1//1\nl 1 2"
    assert corners(load(write(tmp_path / "a.obj", text))[0])[:, :, 2].tolist() == [[0, 0, 0], [5, 5, 5]]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("../images/t.png", "images/t.png"),
        (r"..\Maps\T.PNG", "maps/t.png"),
        (r"C:\Users\me\old wood.png", "models/textures/old wood.png"),
        ("caf\xe9.png", "models/cafe\u0301.PNG"),
        ("-bm 0.5 -clamp on -mm 0 1 2 b.png", "models/2 b.png"),
    ],
)
def test_textures_are_found_and_replace_kd(tmp_path, written, stored):
    write(tmp_path / stored, png())
    write(tmp_path / "models/A.MTL", f"newmtl m\nKd 0 0 0\nmap_Kd {written}\n")
    (surface,), notes = load(write(tmp_path / "models/a.obj", TEXTURED))
    assert (surface.texture.tolist(), surface.colour, notes) == (PICTURE.tolist(), None, [])
    assert surface.uv[surface.faces].tolist() == [[[0, 0], [1, 0], [0, 1]]]


def test_materials_share_an_opaque_picture_and_move_its_uv(tmp_path):
    write(tmp_path / "t.png", png(np.dstack([PICTURE, np.zeros((2, 2), np.uint8)])))
    write(tmp_path / "a.mtl", "newmtl m\nmap_Kd t.png\nnewmtl n #2\nKd 0.5\nmap_Kd -s 2 3 1 -o 0.5 ./t.png")
    path = write(tmp_path / "a.obj", TEXTURED + "usemtl n #2\nf 1/1 2/2 3/3\nf 3 2 1")
    (first, moved, without_uv), _ = load(path)
    assert first.texture is moved.texture and np.array_equal(first.texture, PICTURE)
    assert moved.uv.tolist() == [[0.5, 0], [2.5, 0], [0.5, 3]]
    assert (without_uv.texture, without_uv.colour) == (None, (0.5, 0.5, 0.5))


@pytest.mark.parametrize(
    ("library", "colour", "note"),
    [
        ("newmtl m\nKd 1 0 0\nmap_Kd gone.png", (1, 0, 0), "texture gone.png is missing"),
        ("newmtl m\nKd 0 0 0\nmap_Kd a.obj", None, "texture a.obj cannot be read"),
        ("newmtl other\nKd 1 0 0", None, "material m is not in its library"),
        ("newmtl m\nKd 0 0 0", (0, 0, 0), None),
        ("newmtl m\nKs 1 1 1", None, None),
    ],
)
def test_materials_fall_back_to_plain_colour(tmp_path, library, colour, note):
    write(tmp_path / "a.mtl", library)
    (surface,), notes = load(write(tmp_path / "a.obj", TEXTURED))
    assert (surface.colour, surface.texture) == (colour, None)
    assert [f"a.obj: {note}" in line for line in notes] == ([True] if note else [])


def ply(faces, face_properties="", comments=""):
    vertex = "element vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
    face = f"element face {len(faces)}\nproperty list uchar int vertex_indices\n{face_properties}"
    body = "0 0 0\n2 1 0\n4 0 0\n2 4 0\n0 4 0\n" + "\n".join(faces)
    return f"ply\nformat ascii 1.0\n{comments}{vertex}{face}end_header\n{body}\n"


def test_ply_polygons_keep_their_area_and_face_colours(tmp_path):
    colours = "property uchar red\nproperty uchar green\nproperty uchar blue\n"
    (surface,), _ = load(write(tmp_path / "a.ply", ply(["4 0 1 2 3 0 1 0", "3 0 3 4 255 0 0"], colours)))
    assert area([surface]) == 6 + 4
    assert surface.vertex_colours[surface.faces[:, 0]].tolist() == [[255, 0, 0], [0, 1, 0], [0, 1, 0]]


@pytest.mark.parametrize(("order", "name"), [("<", "little"), (">", "big")])
def test_binary_ply_may_mix_triangles_and_quads(tmp_path, order, name):
    header, end, body = ply(["4 0 1 2 3", "3 0 3 4"]).partition("end_header\n")
    binary = struct.pack(f"{order}15fB4iB3i", *map(int, body.split()))
    content = (header.replace("ascii", f"binary_{name}_endian") + end).encode() + binary
    assert area(load(write(tmp_path / "a.ply", content))[0]) == 6 + 4
    with pytest.raises(InputError, match="cannot be read as PLY"):
        load(write(tmp_path / "a.ply", content[:-5]))


def test_ply_faces_choose_their_texture(tmp_path):
    write(tmp_path / "b.png", png())
    text = ply(
        ["4 0 1 2 3 8 0 0 0 0 0 0 0 0 0", "3 0 3 4 6 0 0 1 0 1 1 1"],
        "property list uchar float texcoord\nproperty int texnumber\n",
        "comment TextureFile a.png\ncomment TextureFile b.png\n",
    )
    (lost, textured), (note,) = load(write(tmp_path / "a.ply", text))
    assert is_plain(lost) and "a.png is missing" in note
    assert textured.uv.tolist() == [[0, 0], [1, 0], [1, 1]]


def test_off_vertex_colours(tmp_path):
    text = "COFF\n3 1 0\n0 0 0 255 0 0 255\n1 0 0 0 128 0 255\n0 1 0 0 0 9 255\n3 0 1 2"
    (surface,), _ = load(write(tmp_path / "a.off", text))
    assert surface.vertex_colours.tolist() == [[255, 0, 0], [0, 128, 0], [0, 0, 9]]


def glb(material, nodes=({"mesh": 0},), **more):
    """One triangle that faces +z, with a second UV set and 16-bit vertex colours."""
    position = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)], "<f4").tobytes()
    uv = np.array([(0, 0), (1, 0), (0, 1)], "<f4").tobytes()
    binary = position + uv + np.full((3, 4), 65535 // 2, "<u2").tobytes()
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_1": 1, "COLOR_0": 2}, "material": 0}
    accessors = [(0, 5126, "VEC3"), (36, 5126, "VEC2"), (60, 5123, "VEC4")]
    document = {
        "scenes": [{"nodes": [0]}],
        "nodes": nodes,
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": material}],
        "textures": [{"source": 0}],
        "images": [{"uri": "old%20wood.png"}],
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(binary)}],
        "accessors": [
            {"bufferView": 0, "count": 3, "byteOffset": at, "componentType": kind, "type": shape}
            | {"normalized": kind == 5123}
            for at, kind, shape in accessors
        ],
    }
    text = json.dumps(document | more).encode()
    chunks = struct.pack("<I", len(text)) + b"JSON" + text + struct.pack("<I", len(binary)) + b"BIN\0" + binary
    return b"glTF" + struct.pack("<II", 2, 12 + len(chunks)) + chunks


def test_glb_mirrors_keep_faces_outward_and_colours_become_srgb(tmp_path):
    nodes = [{"translation": [5, 0, 0], "children": [1]}, {"mesh": 0, "scale": [-2, 1, 1]}]
    (surface,), _ = load(write(tmp_path / "a.glb", glb({"baseColorFactor": [1, 0.5, 0.001, 1]}, nodes)))
    assert surface.vertices[:, 0].tolist() == [5, 3, 5]
    assert area_vectors([surface]).tolist() == [[0, 0, 1]]
    assert np.rint(np.array(surface.colour) * 255).tolist() == [255, 188, 3]
    assert (surface.vertex_colours == 188).all()


def test_glb_textures_follow_their_uv_set_and_transform(tmp_path):
    transform = {"KHR_texture_transform": {"scale": [2, 1], "offset": [0, 0.25]}}
    material = {"baseColorTexture": {"index": 0, "texCoord": 1, "extensions": transform}}
    path = write(tmp_path / "a.glb", glb(material))
    (surface,), (note,) = load(path)
    assert surface.texture is None and "old wood.png is missing" in note
    write(tmp_path / "old wood.png", png())
    (surface,), _ = load(path)
    assert np.array_equal(surface.texture, PICTURE)
    assert surface.uv.tolist() == [[0, 0.75], [2, 0.75], [0, -0.25]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", TRIANGLE, "no faces"),
        ("a.obj", TRIANGLE + "f 1 2 9", "not in the file"),
        ("a.obj", TRIANGLE + "f -1 -2 -4", "before the start"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n", "ends before"),
        ("a.off", "<html>", "does not start with OFF"),
        ("a.ply", ply(["3 0 1 7"]), "not in the file"),
        ("a.ply", "ply\nformat ascii 1.0\n", "no PLY header"),
        ("a.stl", bytes(range(200)), "no faces"),
        ("a.glb", glb({})[:-9], "cannot be read as GLB"),
        ("a.glb", glb({}, extensionsRequired=["KHR_draco_mesh_compression"]), "without compression"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damaged_files_give_a_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / name, content))
