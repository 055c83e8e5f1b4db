"""Binary glTF. trimesh decodes the buffers and the scene; materials are read from the file's own JSON.

trimesh rounds linear colours to 8 bits, which ruins dark ones, and knows one UV set and no UV transform.
"""

import io
import json
import struct
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_glb

from renderers.images import too_many_pixels
from renderers.limits import check_triangles
from renderers.meshes.assets import Assets
from renderers.meshes.surface import Surface

Json = dict[str, Any]
JSON_START = 20
TRIANGLES, STRIP = 4, 5  # a primitive's modes
COMPRESSION = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")


class _OutsideFiles:
    """trimesh's resolver, for the rare GLB that keeps a buffer or a picture in another file."""

    def __init__(self, assets: Assets) -> None:
        self.assets = assets

    def __getitem__(self, uri: str) -> bytes:
        path = self.assets.find(self.assets.mesh, unquote(uri))
        if isinstance(path, str):
            raise ValueError(f"{uri} {path}")
        return path.read_bytes()


def read(path: Path, assets: Assets) -> list[Surface]:
    with path.open("rb") as file:
        return decode(file, assets)


def decode(file: BinaryIO, assets: Assets) -> list[Surface]:
    start = file.read(JSON_START)
    if not start.startswith(b"glTF\x02"):
        raise ValueError("it is not a binary glTF 2 file")
    document = json.loads(file.read(struct.unpack_from("<I", start, 12)[0]))
    for extension in document.get("extensionsRequired", []):
        if extension in COMPRESSION:
            raise ValueError(f"it uses {extension}; export it without compression")
    _check_size(document)

    text = json.dumps(_simplified(document)).encode()
    rest = file.read()
    header = struct.pack("<4sIII4s", b"glTF", 2, JSON_START + len(text) + len(rest), len(text), b"JSON")
    scene = load_glb(io.BytesIO(header + text + rest), resolver=_OutsideFiles(assets))

    surfaces = []
    to_world = {scene["base_frame"]: np.eye(4)}
    for node in scene["graph"]:  # parents come first
        matrix = to_world[node["frame_to"]] = to_world[node["frame_from"]] @ node["matrix"]
        primitive = scene["geometry"].get(node.get("geometry"), {})
        if "faces" in primitive:
            surfaces.append(_surface(primitive, matrix, document, assets))
    return surfaces


def _check_size(document: Json) -> None:
    """A small file can place one mesh many times, or declare arrays that it does not hold."""
    counts = [accessor["count"] for accessor in document.get("accessors", [])]
    triangles, vertices = 0, 0
    for mesh in (document["meshes"][node["mesh"]] for node in document.get("nodes", []) if "mesh" in node):
        for primitive in mesh["primitives"]:
            position, mode = primitive["attributes"]["POSITION"], primitive.get("mode", TRIANGLES)
            corners = counts[primitive.get("indices", position)]
            triangles += {TRIANGLES: corners // 3, STRIP: corners - 2}.get(mode, 0)
            vertices += counts[position]
    check_triangles(triangles, max([vertices, *counts]))


def _base_colour(material: Json) -> tuple[list[float] | None, Json | None]:
    """A material's linear colour factor and its texture reference."""
    if glossy := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        return glossy.get("diffuseFactor"), glossy.get("diffuseTexture")
    rough = material.get("pbrMetallicRoughness", {})
    return rough.get("baseColorFactor"), rough.get("baseColorTexture")


def _simplified(document: Json) -> Json:
    """Materials named by their number, and attributes under custom names, which trimesh leaves untouched."""
    materials = []
    for number, material in enumerate(document.get("materials", [])):
        texture = _base_colour(material)[1]
        materials.append({"name": str(number)} | ({"baseColorTexture": texture} if texture else {}))
    for mesh in document.get("meshes", []):
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            primitive["attributes"] = {"POSITION": attributes["POSITION"]} | {
                f"_{name}{'_NORMALIZED' if document['accessors'][index].get('normalized') else ''}": index
                for name, index in attributes.items()
            }
    return document | {"materials": materials}


def _attribute(primitive: Json, name: str) -> np.ndarray | None:
    attributes = primitive["vertex_attributes"]
    if (values := attributes.get(f"_{name}_NORMALIZED")) is not None:
        return values / np.iinfo(values.dtype).max if values.dtype.kind in "iu" else values
    return attributes.get(f"_{name}")


def _surface(primitive: Json, matrix: np.ndarray, document: Json, assets: Assets) -> Surface:
    vertices = np.asarray(_attribute(primitive, "POSITION"), np.float64) @ matrix[:3, :3].T + matrix[:3, 3]
    faces = primitive["faces"].astype(np.int64)
    if np.linalg.det(matrix[:3, :3]) < 0:  # a mirror turns faces inside out
        faces = faces[:, ::-1]

    vertex_colours = _attribute(primitive, "COLOR_0")
    if vertex_colours is not None:
        if vertex_colours.dtype.kind == "u":  # not marked as normalised, against the standard
            vertex_colours = vertex_colours / np.iinfo(vertex_colours.dtype).max
        vertex_colours = np.rint(_srgb(vertex_colours[:, :3]) * 255).astype(np.uint8)
    if "visual" not in primitive:
        return Surface(vertices, faces, vertex_colours=vertex_colours)

    material = primitive["visual"].material
    factor, reference = _base_colour(document["materials"][int(material.name)])
    colour = tuple(_srgb(np.array(factor[:3])).tolist()) if factor else None
    texture = uv = None
    if reference and (uv := _uv(primitive, reference)) is not None:
        image = material.baseColorTexture
        file = _texture_file(document, reference["index"])
        name = file or f"number {reference['index']}"
        if image is None and file:  # trimesh does not say why
            texture = assets.texture(assets.mesh, file)
        elif image is None:
            assets.fall_back(f"texture {name} cannot be read, or {too_many_pixels()}")
        else:
            texture = assets.picture(id(image), name, lambda: image)
    return Surface(vertices, faces, colour, texture, None if texture is None else uv, vertex_colours)


def _texture_file(document: Json, index: int) -> str | None:
    source = document["textures"][index].get("source")
    uri = "" if source is None else document["images"][source].get("uri", "")
    return unquote(uri) if uri and not uri.startswith("data:") else None


def _uv(primitive: Json, reference: Json) -> np.ndarray | None:
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    uv = _attribute(primitive, f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}")
    if uv is None:
        return None
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    uv = uv * np.array(transform.get("scale", (1, 1))) @ [[cos, -sin], [sin, cos]] + transform.get("offset", 0)
    return uv * (1, -1) + (0, 1)  # glTF's v grows downward


def _srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(np.nan_to_num(linear), 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
