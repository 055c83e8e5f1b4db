"""The data that benchmarks share."""

import os
from pathlib import Path
from typing import Any

from renderers.errors import InputError


def data_folder(name: str) -> Path:
    default = Path(__file__).parent.parent.parent / "shared" / "data"
    folder = Path(os.environ.get("RAYPIPE_TEST_DATA", default)).resolve() / name
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. Set RAYPIPE_TEST_DATA to the folder that holds {name}/.")
    return folder


def real_scene() -> dict[str, Any]:
    """Settings for 133 ShapeNet and PASCAL3D+ meshes over 150 photos."""
    data = data_folder("pose")
    meshes = [data / name for name in ("shapenet_v1", "shapenet_v2", "pascal3d_cad")]
    return {"meshes": meshes, "backgrounds": data / "backgrounds"}
