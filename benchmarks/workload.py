"""The data that benchmarks share."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.pose.dataset import RenderSettings, plan_views
from raypipe.pose.scene import Scene
from raypipe.settings import build
from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.views import Meshes

RAYPIPE = (sys.executable, "-c", "from raypipe.cli import main; main()")  # the command, installed or not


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


@dataclass(frozen=True)
class Work:
    """Batches of views, which a contender draws in turn."""

    meshes: Meshes
    backgrounds: Backgrounds
    batches: list[np.ndarray]
    size: int


def every_mesh(scene_settings: dict[str, Any], size: int, count: int | None = None) -> Work:
    """One batch of planned views that takes the meshes in turn; by default one view of each."""
    scene = Scene.open(settings := build(RenderSettings, scene_settings))
    views = plan_views(scene, scene.planner(), settings, 0, count or len(scene.meshes))
    views["mesh"] = np.arange(len(views)) % len(scene.meshes)
    views["painted"] = scene.meshes.plain[views["mesh"]]
    return Work(scene.meshes, scene.backgrounds, [views], size)
