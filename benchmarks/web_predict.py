"""144-crop evaluation and relabelling beside a plain timm loop, and the commands on large photos."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
from typer import Option

from benchmarks.web_workload import CLASSES, Files, Photos, Work, gpu_settings, jpeg_files, steady_rate, untrained_run
from benchmarks.workload import RAYPIPE
from raypipe.cli.options import Set
from raypipe.cluster.plan import make_plan
from raypipe.cluster.session import Session
from raypipe.cluster.web_job import ray_executor
from raypipe.web.lists import ImageList, read_list
from raypipe.web.settings import WebSettings
from renderers.errors import InputError


def web_crops(
    work: Work,
    photos: Photos = None,
    files: Files = 30_000,
    images: Annotated[int, Option(help="How many the predictor is timed on.")] = 256,
    seconds: Annotated[float, Option(help="How long the peer is timed.")] = 3,
    assignments: Set = None,
) -> dict[str, Any]:
    """One whole call of the predictor with 144 crops, after one on an eighth as many images to warm it up."""
    data = jpeg_files(work, photos, files)

    from raypipe.web.crops import many_crops, scales
    from raypipe.web.predictor import Predictor

    settings, listed = gpu_settings(data, assignments), read_list(str(data), "train", classes=CLASSES)
    size = settings.backbone.size
    peer = _peer(
        data, settings, lambda x: many_crops(x.permute(1, 2, 0), size, scales(size)).permute(0, 3, 1, 2), 144, seconds
    )
    with tempfile.TemporaryDirectory(dir=work) as folder:
        predictor = Predictor(untrained_run(Path(folder), settings).path)
    times = []
    for count in (-(-images // 8), images):
        began = time.perf_counter()
        rows, _, _ = predictor.predict(_first(listed, count), 144)
        times.append(time.perf_counter() - began)
    return _compared({"images_per_s": len(rows) / times[1], "warm_up_s": times[0]}, peer)


def web_relabel(
    work: Work,
    photos: Photos = None,
    files: Files = 30_000,
    seconds: Annotated[float, Option(help="How long the peer is timed.")] = 3,
    assignments: Set = None,
) -> dict[str, Any]:
    """Judge every file through Ray Data's actor pool. The rate is over the last two thirds, when all has started."""
    if files < 30_000:
        raise InputError("Blocks arrive in bursts, so a few give no true rate. Use --files 30000 or more.")
    data = jpeg_files(work, photos, files)

    from torchvision.transforms import v2

    from raypipe.web.crops import stored_side
    from raypipe.web.judging import judge
    from raypipe.web.survey import VAL

    settings, listed = gpu_settings(data, assignments), read_list(str(data), "train", classes=CLASSES)
    size, marks = settings.backbone.size, []
    centre = [v2.Resize(stored_side(size), v2.InterpolationMode.BICUBIC), v2.CenterCrop(size), lambda x: x[None]]
    peer = _peer(data, settings, v2.Compose(centre), 1, seconds)
    with tempfile.TemporaryDirectory(dir=work) as folder, Session() as session:
        run = untrained_run(Path(folder).resolve(), settings)
        plan = make_plan(session.nodes(), settings.placement, settings.training.batch, renders=False)
        session.connect()

        pool = ray_executor(plan, settings, run.path).pool

        def timed_pool(*arguments: Any) -> Iterator[Any]:
            for batch in pool(*arguments):
                marks.append((time.perf_counter(), len(batch["row"])))
                yield batch

        began = time.perf_counter()
        judge(run, 0, settings, listed, listed.labels, np.full(len(listed), VAL, np.int8), timed_pool)
        total_s = time.perf_counter() - began
    times, counts = np.array(marks[len(marks) // 3 :]).T
    rate = counts[1:].sum() / (times[-1] - times[0])
    return _compared({"images_per_s": rate, "first_batch_s": marks[0][0] - began, "total_s": total_s}, peer)


def web_commands(
    work: Work,
    photos: Photos = None,
    files: Annotated[int, Option(help="How many files of 256 px.")] = 400,
    large: Annotated[int, Option(help="How many photos of about 4,000 x 3,000 px.")] = 40,
    assignments: Set = None,
) -> dict[str, Any]:
    """`web predict` and `web evaluate` with 1,000 classes, each as a new process."""
    small_files, large_files = jpeg_files(work, photos, files), jpeg_files(work, photos, large, 3000)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        run = untrained_run(Path(folder), gpu_settings(small_files, assignments)).path
        return {
            "predict_one": _command("predict", run, small_files / "0000/0.jpg"),
            "predict_one_large": _command("predict", run, large_files / "0000/0.jpg"),
            "predict_many": _command("predict", run, small_files),
            "evaluate_many": _command("evaluate", run, small_files),
            "evaluate_many_large": _command("evaluate", run, large_files),
            "predict_one_large_144": _command("predict", run, large_files / "0000/0.jpg", "--crops", 144),
        }


def _command(*arguments: Any) -> dict[str, float]:
    command = [*RAYPIPE, "web", *map(str, arguments)]
    began, peak, used = time.perf_counter(), 0, 0.0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:  # the kernel's own peak would include this process's
        peak, used = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.perf_counter() - began, "cpu_s": used, "peak_rss_gb": peak / 1e9}


def _first(images: ImageList, count: int) -> ImageList:
    return replace(images, ids=images.ids[:count], labels=images.labels[:count])


def _peer(data: Path, settings: WebSettings, transform: Any, crops: int, seconds: float) -> dict[str, float]:
    """With as many crops in a pass as raypipe takes."""
    import torch

    from benchmarks.web_peers import predicted
    from raypipe.web.inference import crops_per_pass

    batch = max(1, crops_per_pass(settings.backbone.size, settings.placement.device == "cuda") // crops)
    stream: Any = predicted(data, settings, transform, batch)
    with closing(stream):
        figures = steady_rate(stream, seconds, 1)
    torch.cuda.empty_cache()
    return figures


def _compared(ours: dict[str, float], peer: dict[str, float]) -> dict[str, Any]:
    return {"raypipe": ours, "timm_loop": peer, "ratio": ours["images_per_s"] / peer["images_per_s"]}
