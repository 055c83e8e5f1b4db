"""The pose job through Ray, start-up included: its speed, and its accuracy on real photos."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from benchmarks.memory import peaks_by_quarter, watching_memory
from benchmarks.stock import time_stock_job
from benchmarks.workload import data_folder, real_scene
from raypipe.cli.options import Set, overlay
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.metrics import read_events
from raypipe.runs.request import Request
from raypipe.settings import build
from renderers.errors import InputError

TEST_SETS = ("pascal3d_photos/easy.csv", "stanford_cars_3d/photos.csv")


def pose(
    out: Annotated[Path, Option(help="A new folder for the run.")],
    preset: str = "cpu",
    score: Annotated[bool, Option(help="Score the run on the two test sets.")] = True,
    stock: Annotated[float, Option(help="Also time the stock job, for this many seconds.")] = 0,
    assignments: Set = None,
) -> dict[str, Any]:
    """Train on renders alone, with views drawn from the prior of VOC's training objects."""
    from raypipe.cluster.pose_job import train_pose

    if out.exists():
        raise InputError(f"{out} exists, and a resumed run would be timed wrongly. Name a new folder.")
    inputs = real_scene() | {"view_prior": data_folder("pose") / "pascal3d_labels" / "train_views.csv"}
    began, asked = time.time(), overlay(None, assignments, inputs)
    with watching_memory() as sizes:
        run, _ = train_pose(Request(out, preset, asked))
    figures: dict[str, Any] = {"preset": preset, "total_s": time.time() - began, "memory_gb": peaks_by_quarter(sizes)}
    history = read_events(run.metrics_file)[0]
    events = {event["event"]: event for event in history}
    figures |= {"first_step_s": events["ready"]["time"] - began, "warm_up_s": events["ready"]["seconds"]}
    figures |= {name: events["trained"][name] for name in ("samples", "images_per_s", "data_wait_share")}
    figures["round_ends_s"] = [event["seconds"] for event in history if event["event"] == "round"]
    figures["micro_batch"] = events["ready"]["micro_batch"]
    if stock:
        print(figures, file=sys.stderr)
        figures |= time_stock_job(build(PoseSettings, POSE.presets[preset], asked), stock)
        figures["ratio"] = figures["images_per_s"] / figures["stock_images_per_s"]
    if score:
        from raypipe.pose.predictor import Predictor

        predictor = Predictor.load(run.path)
        for table in TEST_SETS:
            scores = predictor.evaluate(data_folder("pose") / table)
            figures[table] = {name: scores[name] for name in ("count", "acc_pi_6", "median_error_deg", "pooled")}
    return figures
