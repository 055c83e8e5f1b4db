"""Packed meshes on disk: an .npy of words for each, and a JSON record of how reading it went.

A record's name covers the mesh's path, its axes and the code. It holds only while the mesh, and the materials
and textures that were looked for, keep their stamps. The .npy's name covers the content of all these too.
"""

import functools
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from renderers import storage
from renderers.errors import InputError
from renderers.meshes.assets import Assets, locate, stamp_of
from renderers.meshes.packed import PackedMesh
from renderers.meshes.sources import MeshSource
from renderers.meshes.upkeep import note_replaced
from renderers.stamps import content_digest, stamp

PACKAGE = Path(__file__).parent.parent
PACKING_CODE = ("textures.py", "meshes/pack*.py", "meshes/surface.py", "meshes/cache.py")
SHAPE_CODE = ("shapes/**/*.py",)
LOADING_CODE = (
    "camera.py",
    "images.py",
    "limits.py",
    "stamps.py",
    "meshes/assets.py",
    "meshes/formats/*.py",
    "meshes/loading.py",
    "meshes/polygons.py",
)


@dataclass(frozen=True)
class BuiltInShape:
    class_name: str
    variant: int


Source = MeshSource | BuiltInShape


@dataclass(frozen=True)
class Record:
    """What came of reading one mesh."""

    key: str = ""  # the stem of its .npy
    plain: bool = False
    notes: list[str] = field(default_factory=list)
    assets: list[tuple[str, str, str]] = field(default_factory=list)  # named in, name, stamp
    stamp: str = ""  # of the mesh file
    content: str = ""  # a digest of its bytes and its assets', which copying does not change
    failure: str = ""  # why there is no .npy


def cache_folder() -> Path:
    return storage.cache_folder("meshes")


def name_of(source: Source) -> str:
    if isinstance(source, BuiltInShape):
        return f"built-in/{source.class_name}/{source.variant}"
    return str(source.path)


def look_up(source: Source, folder: Path) -> Record | None:
    """The source's record, unless it is absent or out of date."""
    record = _stored(_source_key(source), folder)
    if record is None or (isinstance(source, MeshSource) and not _is_current(record, source)):
        return None
    return record if record.failure or (folder / f"{record.key}.npy").exists() else None


def _stored(source_key: str, folder: Path) -> Record | None:
    try:
        return Record(**json.loads((folder / f"{source_key}.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _is_current(record: Record, source: MeshSource) -> bool:
    assets = ((stamp_of(locate(Path(named_in), name, source.within)), was) for named_in, name, was in record.assets)
    return stamp(source.path) == record.stamp and all(now == was for now, was in assets)


def build(source: Source) -> Record:
    """Read and pack a mesh, and store it with its record."""
    # Imported here: trimesh and SciPy take longer to import than a warm cache takes to open.
    from renderers.meshes.packing import pack

    source_key = _source_key(source)
    if isinstance(source, BuiltInShape):
        from renderers.shapes import build_shape

        mesh = pack(build_shape(source.class_name, source.variant))
        return _store(source_key, Record(source_key, mesh.plain), mesh)

    from renderers.meshes.loading import load_surfaces

    assets = Assets(source.path, source.within)
    before = stamp(source.path)  # so that an edit meanwhile is noticed next time
    try:
        mesh = pack(load_surfaces(source, assets))
    except InputError as error:
        record = Record(assets=_looked_for(assets), stamp=before, failure=str(error))
        may_pass = isinstance(error.__cause__, OSError | MemoryError | ImportError)
        return record if may_pass else _store(source_key, record, None)
    content = storage.digest(content_digest(source.path), sorted(assets.contents))
    key = storage.digest(source_key, content)
    return _store(source_key, Record(key, mesh.plain, assets.notes, _looked_for(assets), before, content), mesh)


def map_words(key: str) -> PackedMesh | None:
    """The stored mesh, mapped read-only, unless it is absent or cut short."""
    try:
        # Arrow's map outlives its file descriptor, of which a process often has only 1,024. Python's does not.
        with pa.memory_map(os.fsencode(cache_folder() / f"{key}.npy")) as file:
            np.lib.format.read_magic(file)
            (count,), _, dtype = np.lib.format.read_array_header_1_0(file)
            return PackedMesh(np.frombuffer(file.read_buffer(), dtype, count))
    except (FileNotFoundError, ValueError):
        return None


def _looked_for(assets: Assets) -> list[tuple[str, str, str]]:
    return [(*reference, was) for reference, was in assets.stamps.items()]


def _store(source_key: str, record: Record, mesh: PackedMesh | None) -> Record:
    try:
        folder = cache_folder()
        note_replaced(folder, (_stored(source_key, folder) or Record()).key, record.key)
        if mesh is not None:
            with storage.atomic_write(folder / f"{record.key}.npy") as partial:
                np.save(partial, mesh.words)
        with storage.atomic_write(folder / f"{source_key}.json") as partial:
            partial.write_text(json.dumps(asdict(record)))
    except OSError as error:
        raise InputError(
            f"the mesh cache cannot be written ({error}). Set RAYPIPE_CACHE to a writable folder with room."
        ) from error
    return record


def _source_key(source: Source) -> str:
    if isinstance(source, BuiltInShape):
        return storage.digest(_code_digest(PACKING_CODE + SHAPE_CODE), source.class_name, source.variant)
    code = _code_digest(PACKING_CODE + LOADING_CODE)
    return storage.digest(code, str(source.path), source.up, source.front)


@functools.cache
def _code_digest(patterns: tuple[str, ...]) -> str:
    return storage.source_digest(*(file for pattern in patterns for file in sorted(PACKAGE.glob(pattern))))
