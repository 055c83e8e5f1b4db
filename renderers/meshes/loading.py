"""A mesh file to surfaces in the object frame. Imports trimesh, so the cache imports this only to parse."""

from dataclasses import replace

import numpy as np

from renderers import limits
from renderers.camera import to_object_frame
from renderers.errors import InputError
from renderers.meshes.assets import Assets
from renderers.meshes.formats import glb, obj, off, ply, step, stl
from renderers.meshes.sources import MeshSource
from renderers.meshes.surface import Surface

READERS = {".obj": obj.read, ".off": off.read, ".ply": ply.read, ".stl": stl.read, ".glb": glb.read}
READERS |= {".step": step.read, ".stp": step.read}


def load_surfaces(source: MeshSource, assets: Assets) -> list[Surface]:
    """The file's triangles, at its own scale and position. `assets` collects notes on lost textures.

    Raises InputError with the cause alone, as `pack` does; the library adds the path.
    """
    rotation = to_object_frame(source.up, source.front)
    read = READERS[source.path.suffix.lower()]
    try:
        limits.check_mesh(source.path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        with np.errstate(invalid="ignore"):  # packing drops the faces that are not finite
            surfaces = [
                replace(surface, vertices=surface.vertices @ rotation.T)
                for surface in read(source.path, assets)
                if len(surface.faces)
            ]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror})") from error
    except Exception as error:  # trimesh meets a damaged file with errors of every type
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"it cannot be read as {source.path.suffix[1:].upper()} ({cause})") from error
    if not surfaces:
        raise InputError("it has no faces")
    limits.check_triangles(sum(len(surface.faces) for surface in surfaces))
    if any(surface.faces.max() >= len(surface.vertices) for surface in surfaces):
        raise InputError("a face names a vertex that is not in the file")
    return surfaces
