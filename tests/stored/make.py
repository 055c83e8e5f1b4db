"""Store interrupted runs of this version, and what they should lead to: python -m tests.stored.make FILE.zip

format-1.zip was made by raypipe 0.2.0. Add an archive with each new format, and never make an old one again.
"""

import json
import shutil
import sys
import zipfile
from contextlib import suppress
from unittest import mock

import numpy as np
import trimesh
from PIL import Image

from raypipe.runs.request import Request
from raypipe.training.checkpoints import CheckpointWriter
from tests.stored.runs import MADE_IN, answers, latest_weights, reopen, train

INPUTS = MADE_IN / "inputs"
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
BACKBONE = {"backbone.name": "stored_resnet", "placement.precision": "float32"}
SHAPES = BACKBONE | {
    "shapes_per_class": 1,
    "head": {"grid": 1, "harmonics": 3},
    "buckets": {"azimuths": 4, "elevations": 2},
    "training": {"samples": 192, "batch": 16, "rounds": 2, "rate": 0.01},
}
PATHS = {"meshes": "meshes", "backgrounds": "photos", "view_prior": "real.csv", "real": "real.csv", "val": "val.csv"}
POSE = SHAPES | {key: str(INPUTS / name) for key, name in PATHS.items()}
WEB = BACKBONE | {
    "data": str(INPUTS / "colours"),
    "labels": str(INPUTS / "labels.csv"),
    "epochs": 6,
    "tune_epochs": 2,
    "val_share": 0.15,
    "fit_share": 0.15,
    "training": {"batch": 8, "rate": 0.02},
}
# Each stops after the first checkpoint in this folder.
RUNS = {"pose": (POSE, "pose"), "shapes": (SHAPES, "shapes"), "web": (WEB, "web/round-1/model-1")}


def write_inputs():
    rng = np.random.default_rng(0)

    def picture(file, colour, side):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((colour + rng.integers(-30, 30, (side, side, 3))).astype(np.uint8)).save(file)

    for name, extents in {"car": (1, 0.6, 2), "chair": (1, 2, 1)}.items():
        (INPUTS / "meshes" / name).mkdir(parents=True)
        nose = trimesh.creation.box((0.4, 0.4, 0.8)).apply_translation((0.2, 0.4, 0.8))
        (trimesh.creation.box(extents) + nose).export(INPUTS / "meshes" / name / "one.obj")
    colours = list(COLOURS)
    for number in range(6):
        picture(INPUTS / "photos" / f"{number}.png", COLOURS[colours[number % 3]], 16)
    for role, numbers in {"real": range(3), "val": range(3, 6)}.items():
        rows = [f"photos/{n}.png,{('car', 'chair')[n % 2]},{50 * n},{5 * n},0\n" for n in numbers]
        (INPUTS / f"{role}.csv").write_text("image,class,azimuth,elevation,tilt\n" + "".join(rows))
    for number in range(60):
        given = colours[(number + (number % 7 == 6)) % 3]
        picture(INPUTS / "colours" / given / f"{number}.png", COLOURS[colours[number % 3]], 4)
    (INPUTS / "labels.csv").write_text("id,label\ngreen/6.png,red\nred/0.png,\n")


def interrupted(folder):
    save = CheckpointWriter.save

    def save_and_stop(writer, *arguments, **options):
        save(writer, *arguments, **options)
        writer.wait()
        if any(folder.glob("checkpoints/0*")):
            raise KeyboardInterrupt

    return mock.patch.object(CheckpointWriter, "save", save_and_stop)


def make(archive):
    write_inputs()
    for name, (overlay, last) in RUNS.items():
        with interrupted(MADE_IN / last), suppress(KeyboardInterrupt):
            train(*reopen(name, Request(MADE_IN / name, overlay=overlay)))
        expected = MADE_IN / "expected" / name
        expected.mkdir(parents=True)
        (expected / "answers.json").write_text(json.dumps(answers(MADE_IN, name)))
        if name != "shapes":
            whole, inputs = reopen(name, Request(MADE_IN / "whole", overlay=overlay))
            train(whole, inputs)
            shutil.copy(whole.results_file, expected)
            shutil.copy(latest_weights(whole.path, name), expected / "final.safetensors")
            shutil.rmtree(whole.path)
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as packed:
        for file in sorted(filter(lambda path: path.is_file(), MADE_IN.rglob("*"))):
            packed.write(file, file.relative_to(MADE_IN))
    shutil.rmtree(MADE_IN)


if __name__ == "__main__":
    make(sys.argv[1])
