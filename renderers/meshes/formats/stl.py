"""STL, binary or text. It has no standard colours."""

from pathlib import Path
from typing import BinaryIO

from trimesh.exchange.stl import load_stl

from renderers.limits import check_triangles
from renderers.meshes.assets import Assets
from renderers.meshes.surface import Surface

HEADER_BYTES, FACET_BYTES = 84, 50  # of the binary form, whose header ends with the count


def read(path: Path, assets: Assets) -> list[Surface]:
    with path.open("rb") as file:
        check_triangles(_count(file, path.stat().st_size))
        file.seek(0)
        loaded = load_stl(file)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Surface(solid["vertices"], solid["faces"]) for solid in solids]


def _count(file: BinaryIO, size: int) -> int:
    declared = int.from_bytes(file.read(HEADER_BYTES)[-4:], "little")
    if size == HEADER_BYTES + FACET_BYTES * declared:
        return declared
    return sum(block.lower().count(b"endfacet") for block in iter(lambda: file.read(1 << 22), b""))
