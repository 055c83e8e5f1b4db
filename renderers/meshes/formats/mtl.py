"""OBJ's material libraries. trimesh's reader takes map options for part of the name and invents a grey."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from renderers.meshes.assets import Assets
from renderers.meshes.surface import Colour

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MAP_OPTION = re.compile(
    rf"-(?P<option>[sot])(?P<numbers>(?:\s+{_NUMBER}){{1,3}})\s+"
    r"|-(?:blend[uv]|bm|boost|cc|clamp|colorspace|imfchan|mm\s+\S+|texres|type)\s+\S+\s+"
)


@dataclass
class Material:
    library: Path
    colour: Colour | None = None
    texture_name: str | None = None
    uv_scale: tuple[float, float] = (1, 1)
    uv_offset: tuple[float, float] = (0, 0)


def read_libraries(mesh: Path, statement: str, assets: Assets) -> dict[str, Material] | None:
    """The materials of one `mtllib` line, by name; or None and a note if a library is lost."""
    # A space is part of a name, or parts two names.
    whole = isinstance(assets.find(mesh, statement), Path)
    names = [statement] if whole else re.split(r"(?i)(?<=\.mtl)\s+", statement)
    libraries = [_read(mesh, name, assets) for name in names]
    if all(library is None for library in libraries):
        return None
    return {name: material for library in libraries for name, material in (library or {}).items()}


def _read(mesh: Path, name: str, assets: Assets) -> dict[str, Material] | None:
    path = assets.find(mesh, name)
    if isinstance(path, str):
        assets.fall_back(f"material library {name} {path}")
        return None
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        assets.fall_back(f"material library {name} cannot be read ({error.strerror})")
        return None

    materials = {}
    material = Material(path)
    for key, value in re.findall(r"(?im)^[ \t]*(newmtl|Kd|map_Kd)(?!\S)(.*)", text):
        if key.lower() == "newmtl":
            material = materials[" ".join(value.split())] = Material(path)
        elif key.lower() == "kd":
            material.colour = _colour(value)
        else:
            _set_map(material, value.strip())
    return materials


def _colour(value: str) -> Colour | None:
    try:
        numbers = [float(word) for word in value.partition("#")[0].split()]
        red, green, blue = numbers * 3 if len(numbers) == 1 else numbers[:3]
    except ValueError:  # spectral and CIE colours
        return None
    return (red, green, blue) if math.isfinite(red + green + blue) else None


def _set_map(material: Material, value: str) -> None:
    while option := _MAP_OPTION.match(value):
        numbers = [float(word) for word in (option["numbers"] or "").split()]
        if option["option"] == "s":
            material.uv_scale = numbers[0], [*numbers, 1][1]
        elif option["option"] == "o":
            material.uv_offset = numbers[0], [*numbers, 0][1]
        value = value[option.end() :]
    material.texture_name = value or None
