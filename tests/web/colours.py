"""A noisy folder per class whose file names tell the truth, and the procedure on it without Ray."""

import numpy as np
from PIL import Image

from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.web.inputs import WebInputs
from raypipe.web.procedure import Executor, run_procedure
from raypipe.web.settings import WEB, WebSettings

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
QUICK = {"epochs": 4, "val_share": 0.1, "fit_share": 0.1, "training.batch": 16, "placement.precision": "float32"}


def write_colours(folder, count, noise, classes=tuple(COLOURS), seed=0):
    rng = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True)
    for name in classes:
        for index in range(count):
            given = rng.choice([other for other in classes if other != name]) if rng.random() < noise else name
            pixels = (COLOURS[name] + rng.integers(-30, 30, (16, 16, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / given / f"{name}-{index}.png")
    return folder


def train_here(folder, **overlay):
    settings = build(WebSettings, WEB.presets["tiny"], QUICK, overlay)
    inputs, run = WebInputs.open(settings), RunFolder(folder)
    folder.mkdir(exist_ok=True)
    run.store(WEB.config("tiny", settings, inputs.images.classes, inputs.digests()))
    return run, run_procedure(inputs, run, Executor())
