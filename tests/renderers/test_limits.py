"""Files past the limits. Tests with lowered limits count exactly; one with the real ones runs under caps."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import trimesh
from PIL import Image

from renderers import limits, textures
from renderers.errors import InputError
from renderers.meshes.packed import TEXELS
from renderers.meshes.packing import pack
from renderers.meshes.surface import Surface
from tests.renderers.test_mesh_loading import TEXTURED, TRIANGLE, glb, load, ply, png, write

CAPPED = """
import resource, sys
from pathlib import Path

from raypipe.pose.orientation import read_orientation
from raypipe.web.decoding import decode
from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.images import read_rgb
from renderers.meshes import loading, packing
from renderers.meshes.library import MeshLibrary

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def show(read, given):
    try:
        print(*read(given).notes)
    except InputError as error:
        print(error)


for file in Path(sys.argv[1], "meshes").iterdir():
    if file.suffix not in (".mtl", ""):
        show(lambda file: MeshLibrary.open([file]), file)
for file in Path(sys.argv[1], "images").iterdir():
    for read in (read_rgb, read_orientation, lambda file: decode(file.read_bytes())):
        show(read, file)
show(Backgrounds.open, Path(sys.argv[1], "images"))
"""


def declaring(width, height):
    """A PNG whose header gives this size."""
    small, header = png(), b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def padded(path, start, size):
    with write(path, start).open("r+b") as file:
        file.truncate(size)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_files_past_the_limits_are_refused_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    meshes, too_many = tmp_path / "meshes", limits.MAX_TRIANGLES + 1
    padded(meshes / "bytes.obj", TRIANGLE, limits.MAX_FILE_BYTES + 1)
    padded(meshes / "a.stl", bytes(80) + struct.pack("<I", too_many), 84 + 50 * too_many)
    padded(meshes / "a.off", f"OFF\n3 {too_many} 0\n", 10**9)
    padded(meshes / "a.ply", ply(["3 0 1 2"]).replace("face 1", f"face {too_many}"), 10**9)
    write(meshes / "fans.obj", TRIANGLE + ("f" + " 1" * 1002 + "\n") * (too_many // 1000 + 1))
    write(meshes / "hollow.glb", glb({}, accessors=[{"count": 10**10, "componentType": 5126, "type": "VEC3"}] * 3))
    write(meshes / "texture.obj", TEXTURED)
    write(meshes / "a.mtl", "newmtl m\nmap_Kd vast.png")
    write(meshes / "library.obj", TEXTURED.replace("a.mtl", "vast.mtl"))
    padded(meshes / "vast.mtl", "newmtl m\n", limits.MAX_FILE_BYTES + 1)
    write(meshes / "texture.glb", glb({"baseColorTexture": {"index": 0, "texCoord": 1}}, images=[{"uri": "vast.png"}]))
    write(meshes / "textures/vast.png", declaring(60_000, 60_000))
    write(tmp_path / "images/vast.png", declaring(60_000, 60_000))
    write(tmp_path / "images/just over.png", declaring(10_000, limits.MAX_PIXELS // 10_000 + 1))

    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, "")
    assert ["the limit" in line for line in done.stdout.splitlines()] == [True] * (9 + 2 * 3 + 1), done.stdout


@pytest.mark.parametrize("kind", ["obj", "off", "ply", "stl", "stl_ascii", "glb"])
def test_triangles_are_counted_exactly_and_before_parsing(tmp_path, monkeypatch, kind):
    path = write(tmp_path / f"a.{kind[:3]}", trimesh.creation.box().export(file_type=kind))
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 12)
    assert len(load(path)[0][0].faces) == 12
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 11)
    monkeypatch.setattr("renderers.meshes.surface.Surface.__init__", pytest.fail)
    with pytest.raises(InputError, match="12 triangles or more, and the limit is 11"):
        load(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.obj", TRIANGLE + "f 1 2 3 # one\n \tf\t1 2 3 1"),
        ("a.ply", ply(["5 0 1 2 3 4"])),
        ("a.glb", glb({}, [{"mesh": 0, "children": [1, 2]}, {"mesh": 0}, {"mesh": 0}])),
    ],
    ids=["obj", "ply", "glb"],
)
def test_polygons_and_placed_copies_count_as_their_triangles(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 2)
    with pytest.raises(InputError, match="it has 3 triangles"):
        load(write(tmp_path / name, content))


def test_only_a_concave_polygon_is_limited_in_its_corners(tmp_path):
    def outline(dent):
        around = np.linspace(0, 2 * np.pi, limits.MAX_CONCAVE_CORNERS + 1, endpoint=False)
        points = np.exp(1j * around) * (1 - dent * (np.arange(len(around)) % 2))
        vertices = "".join(f"v {point.real} {point.imag} 0\n" for point in points)
        return write(tmp_path / "a.obj", vertices + "f " + " ".join(map(str, range(1, len(points) + 1))))

    assert len(load(outline(0))[0][0].faces) == limits.MAX_CONCAVE_CORNERS - 1
    with pytest.raises(InputError, match="corners in one concave polygon"):
        load(outline(0.5))


def test_textures_shrink_as_they_are_read_and_are_limited_in_all(tmp_path, monkeypatch):
    monkeypatch.setattr(textures, "MAX_LOG_SIDE", 3)
    monkeypatch.setattr(limits, "MAX_TEXELS", 8 * 4 + 3)
    pixels = np.random.default_rng(0).integers(256, size=(3, 50, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "first.png")
    write(tmp_path / "second.png", png())
    write(tmp_path / "a.mtl", "newmtl m\nmap_Kd first.png\nnewmtl n\nmap_Kd second.png")
    (first, second), (note,) = load(write(tmp_path / "a.obj", TEXTURED + "usemtl n\nf 1/1 2/2 3/3"))
    assert first.texture.shape == (4, 8, 3) and second.texture is None
    assert "second.png" in note and "limit of 35 pixels in all" in note
    whole = Surface(first.vertices, first.faces, texture=pixels, uv=first.uv)
    assert np.array_equal(*(pack([surface]).section(TEXELS) & 0xFFFFFF for surface in (first, whole)))
