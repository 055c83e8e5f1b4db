"""What the web speed benchmarks share: JPEG files, settings, an untrained run, and a steady rate."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
from PIL import Image, ImageOps
from typer import Option

from benchmarks.workload import data_folder
from raypipe.cli.options import overlay
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.web.settings import WEB, WebSettings
from renderers.errors import InputError
from renderers.images import IMAGE_SUFFIXES

Work = Annotated[Path, Option(help="A folder for the JPEG files, which later benchmarks reuse.")]
Photos = Annotated[Path | None, Option(help="The files are made from these photos; by default the shared ones.")]
Files = Annotated[int, Option(help="How many JPEG files.")]

CORES = len(os.sched_getaffinity(0))
CLASSES = [f"{number:04}" for number in range(1000)]
QUALITY = 92  # about 26 KB at 256 px


def jpeg_files(work: Path, photos: Path | None, count: int, shorter: int = 256) -> Path:
    """A folder per class of different crops, mirrors and tints of the photos, each in its photo's proportions."""
    folder = work.resolve() / f"{count}-files-of-{shorter}-px"
    if not folder.exists():
        photos = photos or data_folder("web/imagenet_originals")
        sources = sorted(file for file in photos.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)[:count]
        if not sources:
            raise InputError(f"{photos} holds no photos. Name another folder with --photos.")
        numbers = [range(first, count, len(sources)) for first in range(len(sources))]
        with ProcessPoolExecutor(CORES) as pool:
            list(pool.map(partial(_write_variants, folder.with_suffix(".partial"), shorter), sources, numbers))
        folder.with_suffix(".partial").rename(folder)
    return folder


def _write_variants(folder: Path, shorter: int, source: Path, numbers: range) -> None:
    with Image.open(source) as photo:
        size = np.array(photo.size) * shorter / min(photo.size)
        width, height = size.round().astype(int).tolist()
        larger = photo.convert("RGB").resize((int(1.2 * width), int(1.2 * height)))
    for number in numbers:
        rng = np.random.default_rng(number)
        left, top = rng.integers([larger.width - width, larger.height - height]).tolist()
        tint = (np.arange(256) * rng.uniform(0.8, 1.1, (3, 1))).clip(max=255).astype(int)
        picture = larger.crop((left, top, left + width, top + height)).point(tint.ravel().tolist())
        file = folder / CLASSES[number // 10 % len(CLASSES)] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        (ImageOps.mirror(picture) if rng.random() < 0.5 else picture).save(file, quality=QUALITY)


def gpu_overlay(data: Path, assignments: list[str] | None) -> dict[str, Any]:
    """The gpu preset with one untrained model, on the CPU where there is no GPU."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    own = ["models=1", "rounds=0", "backbone.pretrained=false", f"placement.device={device}"]
    return overlay(None, [*own, *(assignments or [])], {"data": data})


def gpu_settings(data: Path, assignments: list[str] | None) -> WebSettings:
    return build(WebSettings, WEB.presets["gpu"], gpu_overlay(data, assignments))


def untrained_run(folder: Path, settings: WebSettings) -> RunFolder:
    """A run of 1,000 classes as its first round leaves it, with random weights."""
    import torch

    from raypipe.training.checkpoints import write_tensors
    from raypipe.web.model import Classifier
    from raypipe.web.stages import KINDS, Round

    run = RunFolder(folder)
    round_ = Round.of(run, 0)
    weights = Classifier(settings.backbone, len(CLASSES), initialise=False).state_dict()
    for member in map(round_.member, range(settings.models)):
        member.path.mkdir(parents=True)
        member.keep(1, {"top1": 0, "top5": 0}, weights, {})
    layers = {kind: torch.full((settings.models, len(CLASSES)), 1 / settings.models) for kind in KINDS}
    write_tensors(round_.ensemble_file, dict(layers.items()))
    write_tensors(run.model_file, round_.ensemble_state(settings.checkpoint))
    run.store(WEB.config("gpu", settings, CLASSES, {}))
    return run


def steady_rate(counts: Iterator[int], seconds: float, cycle: int) -> dict[str, float]:
    """Of a stream that yields how many images it has dealt with, after a warm-up that drains what was read ahead.

    `cycle` readers deliver in bursts, so both ends are a multiple of it. CPU time is that of all child processes too.
    """
    import torch

    def run(duration: float) -> tuple[int, float, float]:
        images, began, used = 0, time.perf_counter(), _cpu_seconds()
        while not images or time.perf_counter() - began < duration:
            images += sum(next(counts) for _ in range(cycle))
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return images, time.perf_counter() - began, _cpu_seconds() - used

    began = time.perf_counter()
    next(counts)
    first_s = time.perf_counter() - began
    run(seconds / 3)
    images, elapsed, used = run(seconds)
    return {"images_per_s": images / elapsed, "images_per_cpu_s": images / used, "first_batch_s": first_s}


def family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_seconds() -> float:
    total = 0.0
    for process in family():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
