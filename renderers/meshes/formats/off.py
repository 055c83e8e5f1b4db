"""OFF and COFF. Read here, because trimesh's reader drops their colours and makes fans of their polygons."""

import re
from pathlib import Path

import numpy as np

from renderers.limits import check_triangles
from renderers.meshes.assets import Assets
from renderers.meshes.formats.corners import HEADER_ROOM, indexed_polygons, to_bytes, to_surface
from renderers.meshes.surface import Surface

HEADER = re.compile(r"\s*(?:ST)?(?P<colours>C)?(?P<normals>N)?OFF")  # ModelNet's counts follow with no space
UNCOLOURED = (179, 179, 179)  # for faces with no colour among faces that have one


def read(path: Path, assets: Assets) -> list[Surface]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(HEADER_ROOM)
        if declared := re.match(rf"{HEADER.pattern}\s*(?P<vertices>\d+)\s+(?P<faces>\d+)", re.sub("#.*", "", start)):
            check_triangles(int(declared["faces"]), int(declared["vertices"]))
        text = re.sub("#.*", "", start + file.read())
    header = HEADER.match(text)
    if not header:
        raise ValueError("it does not start with OFF")
    counts, *rows = filter(None, map(str.split, text[header.end() :].splitlines()))
    vertex_count, face_count = map(int, counts[:2])
    if len(rows) < vertex_count + face_count:
        raise ValueError(f"it ends before its {vertex_count} vertices and {face_count} faces do")
    if not face_count:
        return []
    vertex_rows, face_rows = rows[:vertex_count], rows[vertex_count : vertex_count + face_count]

    first_colour = 6 if header["normals"] else 3
    blocks = list(
        indexed_polygons(
            np.array([row[:3] for row in vertex_rows], np.float64),
            [list(map(int, row[1 : int(row[0]) + 1])) for row in face_rows],
            vertex_colours=_colours([row[first_colour:] for row in vertex_rows]) if header["colours"] else None,
            face_colours=_colours([row[int(row[0]) + 1 :] for row in face_rows]),
        )
    )
    return [to_surface(blocks)] if blocks else []


def _colours(rows: list[list[str]]) -> np.ndarray | None:
    coloured = [index for index, row in enumerate(rows) if len(row) >= 3]
    if not coloured:
        return None
    colours = np.full((len(rows), 3), UNCOLOURED, np.uint8)
    colours[coloured] = to_bytes(np.array([rows[index][:3] for index in coloured], np.float64))
    return colours
