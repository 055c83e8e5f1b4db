"""The meshes and photos that benchmarks share."""

import os
from pathlib import Path
from typing import Any

from renderers.errors import InputError


def pose_data() -> Path:
    default = Path(__file__).parent.parent.parent / "shared" / "data"
    folder = Path(os.environ.get("RAYPIPE_TEST_DATA", default)).resolve() / "pose"
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. Set RAYPIPE_TEST_DATA to the folder that holds pose/.")
    return folder


def real_scene() -> dict[str, Any]:
    """Settings for 133 ShapeNet and PASCAL3D+ meshes over 150 photos."""
    data = pose_data()
    meshes = [data / name for name in ("shapenet_v1", "shapenet_v2", "pascal3d_cad")]
    return {"meshes": meshes, "backgrounds": data / "backgrounds"}
