"""STL, binary or text. It has no standard colours."""

from pathlib import Path

from trimesh.exchange.stl import load_stl

from renderers.meshes.assets import Assets
from renderers.meshes.surface import Surface


def read(path: Path, assets: Assets) -> list[Surface]:
    with path.open("rb") as file:
        loaded = load_stl(file)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Surface(solid["vertices"], solid["faces"]) for solid in solids]
