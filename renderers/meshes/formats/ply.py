"""PLY, from the elements that trimesh parses: its own mesh has fans for polygons and a made-up texture."""

import io
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from trimesh.exchange.ply import load_ply

from renderers.limits import check_triangles
from renderers.meshes.assets import Assets
from renderers.meshes.formats.corners import HEADER_ROOM, indexed_polygons, to_bytes, to_surface
from renderers.meshes.surface import Surface

Element = dict[str, Any]
COLOUR_NAMES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
UV_NAMES = ("texture_u texture_v", "u v", "s t")
TYPE_NAMES = (
    b"char uchar short ushort int uint float double",
    b"int8 uint8 int16 uint16 int32 uint32 float32 float64",
)
STRUCT_CODES = {name: code for names in TYPE_NAMES for name, code in zip(names.split(), "bBhHiIfd", strict=True)}


def read(path: Path, assets: Assets) -> list[Surface]:
    with path.open("rb") as file:
        declared = dict(re.findall(rb"(?m)^element\s+(\w+)\s+(\d+)", file.read(HEADER_ROOM)))
    check_triangles(int(declared.get(b"face", 0)), int(declared.get(b"vertex", 0)))
    header, end, body = path.read_bytes().partition(b"end_header")
    if not end:
        raise ValueError("it has no PLY header")
    texture_names = re.findall(r"(?im)^comment\s+TextureFile\s+(.*\S)", header.decode(errors="replace"))
    # trimesh fails on comments that are not UTF-8, and on `texcoord` lists of several lengths.
    header = re.sub(rb"(?m)^comment.*\n", b"", header).replace(b" texcoord", b" corner_uv")
    loaded = _parse(header, body.partition(b"\n")[2])
    if loaded.get("faces") is None:
        return []
    vertex, face = (loaded["metadata"]["_ply_raw"][name] for name in ("vertex", "face"))

    faces = _lists(face, "vertex_index" if "vertex_index" in face["properties"] else "vertex_indices")
    face_uv = _lists(face, "corner_uv") if texture_names and "corner_uv" in face["properties"] else None
    face_colours = _colours(face)
    texture_of = _columns(face, "texnumber")
    texture_of = np.zeros(len(faces), int) if texture_of is None else texture_of[:, 0]

    surfaces = []
    for number in np.unique(texture_of).tolist():
        rows = texture_of == number
        texture = assets.texture(path, texture_names[number]) if 0 <= number < len(texture_names) else None
        blocks = list(
            indexed_polygons(
                np.asarray(loaded["vertices"], np.float64),
                faces[rows],
                vertex_colours=_colours(vertex),
                face_colours=None if face_colours is None else face_colours[rows],
                vertex_uv=_columns(vertex, *UV_NAMES),
                face_uv=None if face_uv is None or texture is None else face_uv[rows],
            )
        )
        if blocks:
            surfaces.append(to_surface(blocks, texture=texture))
    return surfaces


def _parse(header: bytes, body: bytes) -> dict[str, Any]:
    try:
        return load_ply(io.BytesIO(header + b"end_header\n" + body), fix_texture=False, skip_materials=True)
    except ValueError:
        text_header = re.sub(rb"format binary_\w+", b"format ascii", header)
        if text_header == header:
            raise
    # trimesh reads faces of mixed sizes, which Blender writes by default, only from text.
    return _parse(text_header, _as_text(header, body))


def _as_text(header: bytes, body: bytes) -> bytes:
    order = ">" if b"binary_big_endian" in header else "<"
    stream = io.BytesIO(body)

    def take(type_name: bytes, count: int = 1) -> tuple[Any, ...]:
        layout = f"{order}{count}{STRUCT_CODES[type_name]}"
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    lines = []
    for element in header.split(b"\nelement ")[1:]:
        properties = [line.split() for line in re.findall(rb"(?m)^property (.*)", element)]
        for _ in range(int(element.split()[1]) if properties else 0):
            row: list[float] = []
            for kind, *list_types, _name in properties:
                if kind == b"list":
                    (length,) = take(list_types[0])
                    row += [length, *take(list_types[1], length)]
                else:
                    row += take(kind)
            lines.append(" ".join(map(str, row)))
    return "\n".join(lines).encode()


def _lists(element: Element, name: str) -> np.ndarray:
    """A list property: (N, K), or (N,) arrays if their lengths differ."""
    values = element["data"][name]
    if values.dtype.names:  # binary files give (length, items) records
        values = values["f1"]
    if element["length"] == 1:
        values = values.reshape(1, -1)
    if len(values) != element["length"]:
        raise ValueError(f"it ends before its {element['length']} faces do")
    return values


def _columns(element: Element, *spellings: str) -> np.ndarray | None:
    for names in map(str.split, spellings):
        if all(name in element["properties"] for name in names):
            return np.column_stack([element["data"][name] for name in names])
    return None


def _colours(element: Element) -> np.ndarray | None:
    colours = _columns(element, *COLOUR_NAMES)
    return None if colours is None else to_bytes(colours)
