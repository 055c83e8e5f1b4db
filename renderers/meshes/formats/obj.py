"""Wavefront OBJ, tidied into the form that trimesh reads correctly.

trimesh counts negative indices from the end of the file, misses lines that are indented or use tabs, and
keeps polygons whole only among faces that are all alike. So it is given one object per kind of face.
"""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from trimesh.exchange.obj import load_obj

from renderers.limits import check_triangles
from renderers.meshes.assets import Assets
from renderers.meshes.formats.corners import Polygons, to_bytes, to_surface
from renderers.meshes.formats.mtl import Material, read_libraries
from renderers.meshes.surface import Surface

FaceKind = tuple[str, int, int, bool]  # material, corners, slashes, and whether the UV index is left out
_CORNERS = re.compile(r"\n[ \t]*f[ \t]([^#\n]*)")
BLOCK = 1 << 22


@dataclass
class _Statements:
    vertices: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    faces: dict[FaceKind, list[str]] = field(default_factory=lambda: defaultdict(list))
    libraries: list[str] = field(default_factory=list)


def read(path: Path, assets: Assets) -> list[Surface]:
    _check_size(path)
    statements = _sort_statements(path.read_text(encoding="utf-8-sig", errors="replace"))
    if not statements.faces or not statements.vertices:
        return []
    libraries = [read_libraries(path, line, assets) for line in dict.fromkeys(statements.libraries)]
    materials = {name: material for library in libraries for name, material in (library or {}).items()}

    surfaces = []
    for name, blocks in _parse(statements).items():
        if name and name not in materials and libraries and None not in libraries:
            assets.fall_back(f"material {name} is not in its library")
        material = materials.get(name, Material(path))
        for has_uv in (True, False):
            if alike := [block for block in blocks if (block.uv is not None) == has_uv]:
                surfaces.append(_surface(alike, material, assets))
    return surfaces


def _check_size(path: Path) -> None:
    """Counting block by block takes no memory, and a small part of the time that parsing does."""
    triangles = vertices = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while block := file.read(BLOCK):
            block = f"\n{block}{file.readline(BLOCK)}"
            faces = _CORNERS.findall(block)
            triangles += len(" ".join(faces).split()) - 2 * len(faces)
            vertices += block.count("\nv ")
            check_triangles(triangles, vertices)


def _sort_statements(text: str) -> _Statements:
    found = _Statements()
    material = ""
    for line in text.replace("\\\n", " ").split("\n"):
        words = line.partition("#")[0].split()
        key = words[0] if words else ""
        if key == "f" and len(words) > 3:
            face = " ".join(words)
            if "-" in face:
                face = " ".join(["f", *(_absolute(corner, found) for corner in words[1:])])
            found.faces[material, len(words), face.count("/"), "//" in face].append(face)
        elif key == "v":
            found.vertices.append(" ".join(words))
        elif key == "vt":
            found.uv.append(" ".join([*words, "0"][:3]))
        elif key == "usemtl":  # from `line`, since names may hold a "#"
            material = " ".join(line.split()[1:])
        elif key == "mtllib" and len(words) > 1:
            found.libraries.append(line.split(maxsplit=1)[1].strip())
    return found


def _absolute(corner: str, so_far: _Statements) -> str:
    """`vertex/uv` counted from the start of the file. Normals are left out: packing makes its own."""
    indices = []
    for index, count in zip(corner.split("/"), (len(so_far.vertices), len(so_far.uv)), strict=False):
        if index.startswith("-") and -int(index) > count:
            raise ValueError(f"the face corner {corner} reaches back before the start of the file")
        if index:
            indices.append(str(count + 1 + int(index)) if index.startswith("-") else index)
    return "/".join(indices)


def _parse(statements: _Statements) -> dict[str, list[Polygons]]:
    """The polygons of each material."""
    lines = [*statements.vertices, *statements.uv]
    for number, faces in enumerate(statements.faces.values()):
        lines += [f"o {number}", *faces]
    try:
        objects = load_obj(io.StringIO("\n".join(lines)), skip_materials=True, split_objects=True)["geometry"]
    except IndexError as error:
        raise ValueError("a face names a vertex that is not in the file") from error

    parts = [objects[str(number)] for number in range(len(statements.faces))]
    # Converted together, because their range (to 1 or to 255) is judged from the largest.
    colours = [part["vertex_colors"] for part in parts if "vertex_colors" in part]
    if colours:
        colours = np.split(to_bytes(np.concatenate(colours)), np.cumsum([len(c) for c in colours]))
    blocks = defaultdict(list)
    for number, ((material, *_), part) in enumerate(zip(statements.faces, parts, strict=True)):
        corners = part["faces"]
        uv = None if part["visual"] is None else np.asarray(part["visual"].uv)[corners]
        blocks[material].append(Polygons(part["vertices"][corners], uv, colours[number][corners] if colours else None))
    return blocks


def _surface(blocks: list[Polygons], material: Material, assets: Assets) -> Surface:
    if material.texture_name is None:
        return to_surface(blocks, material.colour)
    # Beside a texture, black is a placeholder and no colour to fall back on.
    colour = material.colour if material.colour != (0, 0, 0) else None
    surface = to_surface(blocks, colour, assets.texture(material.library, material.texture_name))
    if surface.uv is None:
        return surface
    return replace(surface, uv=surface.uv * material.uv_scale + material.uv_offset)
