"""STEP, which OpenCASCADE (as cascadio) tessellates into a GLB in metres."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from renderers.meshes.assets import Assets
from renderers.meshes.formats import glb
from renderers.meshes.surface import Surface

CHORD_SHARE = 0.01  # of an edge's length, so that a part's size does not decide its triangle count
FACET_RAD = 0.25
PREFIXES = {b"KILO": 1e3, b"DECI": 0.1, b"CENTI": 0.01, b"MILLI": 1e-3, b"MICRO": 1e-6, b"NANO": 1e-9}


def read(path: Path, assets: Assets) -> list[Surface]:
    try:
        import cascadio
    except ImportError as error:
        raise ImportError("it needs raypipe's step extra: pip install '.[step]'") from error
    content = path.read_bytes()
    with _silenced():
        converted = cascadio.load(
            content, tol_linear=CHORD_SHARE, tol_angular=FACET_RAD, tol_relative=True, use_parallel=False
        )
    if not converted:
        raise ValueError("OpenCASCADE finds no shape in it")
    unit = _metres_per_unit(content)
    return [replace(surface, vertices=surface.vertices / unit) for surface in glb.decode(converted, assets)]


def _metres_per_unit(content: bytes) -> float:
    """The first length unit that the file assigns; OpenCASCADE takes millimetres where there is none."""

    def entity(number: bytes) -> bytes:
        found = re.search(rb"#%b\s*=([^;]*)" % number, content)
        return re.sub(rb"\s", b"", found[1]) if found else b""

    def metres(unit: bytes) -> float:
        if converted := re.search(rb"CONVERSION_BASED_UNIT\('[^']*',#(\d+)", unit):
            measure = re.search(rb"\(([-+.\dEe]+)\)?,#(\d+)", entity(converted[1]))
            if not measure:
                raise ValueError("its length unit is not defined")
            return float(measure[1]) * metres(entity(measure[2]))
        return next((factor for prefix, factor in PREFIXES.items() if b".%b." % prefix in unit), 1.0)

    assigned = re.search(rb"GLOBAL_UNIT_ASSIGNED_CONTEXT\s*\(([^)]*)", content)
    units = map(entity, re.findall(rb"#(\d+)", assigned[1] if assigned else b""))
    return next((metres(unit) for unit in units if b"LENGTH_UNIT" in unit), 1e-3)


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenCASCADE complains on standard output, which is for results."""
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
