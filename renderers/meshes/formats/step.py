"""STEP, in millimetres whatever its unit. OpenCASCADE (as cascadio) tessellates it into a GLB in metres."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from renderers.meshes.assets import Assets
from renderers.meshes.formats import glb
from renderers.meshes.surface import Surface

CHORD_SHARE = 0.01  # of an edge's length, so that a part's size does not decide its triangle count
FACET_RAD = 0.25
MM_PER_METRE = 1000


def read(path: Path, assets: Assets) -> list[Surface]:
    try:
        import cascadio
    except ImportError as error:
        raise ImportError("it needs raypipe's step extra. In its checkout: pip install '.[step]'") from error
    content = path.read_bytes()
    with _silenced():
        converted = cascadio.load(
            content, tol_linear=CHORD_SHARE, tol_angular=FACET_RAD, tol_relative=True, use_parallel=False
        )
    if not converted:
        raise ValueError("OpenCASCADE finds no shape in it")
    surfaces = glb.decode(io.BytesIO(converted), assets)
    return [replace(surface, vertices=surface.vertices * MM_PER_METRE) for surface in surfaces]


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
