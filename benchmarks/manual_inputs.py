"""Small files under the names that the manual's commands use."""

import shutil
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from benchmarks.workload import data_folder
from raypipe.cli import app
from renderers.images import find_images

PARTS = {"car": (400, 150, 180), "chair": (50, 90, 50)}
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}
PHOTO_TABLES = ("labelled", "photos", "steer", "easy", "cars", "val", "real", "test")


def write_inputs(folder: Path) -> None:
    pose = data_folder("pose")
    for name, extents in PARTS.items():
        (folder / "meshes" / name).mkdir(parents=True)
        trimesh.creation.box(extents).export(folder / "meshes" / name / "part.stl")
    links = {
        "my_meshes": folder / "meshes",
        "scans": folder / "meshes",
        "ShapeNetCore.v2": pose / "shapenet_v2",
        "data/ShapeNetCore.v2": pose / "shapenet_v2",
        "PASCAL3D+_release1.1": pose / "pascal3d_cad",
        "photos": pose / "backgrounds",
        "mnist": data_folder("web/mnist"),
        "new_images": folder / "test_images",
    }
    for name, target in links.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(target)
    Image.open(find_images(pose / "backgrounds")[0]).resize((640, 480)).save(folder / "street.jpg")
    for seed, name in enumerate(PHOTO_TABLES):
        options = f"--out={folder}/{name}-views", "--count=12", "--size=64", f"--seed={seed}"
        app(["render", str(folder / "meshes"), *options], standalone_mode=False)
        table = (folder / f"{name}-views/labels.csv").read_text()
        (folder / f"{name}.csv").write_text(table.replace("images/", f"{name}-views/images/"))
    _write_web_inputs(folder)


def _write_web_inputs(folder: Path) -> None:
    rng, webvision = np.random.default_rng(0), folder / "data/webvision"
    (webvision / "info").mkdir(parents=True)
    (webvision / "info/synsets.txt").write_text("\n".join(COLOURS))
    for part, listed, count in (("images", "train_filelist_all", 50), ("test_images", "val_filelist", 8)):
        lines = []
        for label, (name, colour) in enumerate(COLOURS.items()):
            (folder / part / name).mkdir(parents=True)
            for number in range(count):
                pixels = (colour + rng.integers(-40, 40, (32, 32, 3))).astype(np.uint8)
                Image.fromarray(pixels).save(folder / part / name / f"{name}-{number}.png")
                lines.append(f"{part}/{name}/{name}-{number}.png {label}")
        shutil.copytree(folder / part, webvision / part)
        (webvision / f"info/{listed}.txt").write_text("\n".join(lines))
    (folder / "reviewed-labels.csv").write_text("id,label\nred/red-0.png,blue\n")
    np.savez(folder / "mine.npz", model=0.1 + 0.7 * np.eye(len(COLOURS)).repeat(50, axis=0))
