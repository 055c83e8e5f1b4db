"""The web job from JPEG files, through Ray, as its metrics file saw it."""

import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.web_workload import Files, Photos, Work, gpu_overlay, jpeg_files
from raypipe.cli.options import Set
from raypipe.runs.metrics import read_events
from raypipe.runs.request import Request


def web_job(work: Work, photos: Photos = None, files: Files = 30_000, assignments: Set = None) -> dict[str, Any]:
    """One untrained model with the gpu preset, for two epochs, scored on 2% of the files as on WebVision.

    An epoch here lasts seconds, so its review and checkpoint weigh far more than on a real list.
    """
    from raypipe.cluster.web_job import train_web

    overlay = gpu_overlay(jpeg_files(work, photos, files), ["epochs=2", "val_share=0.02", *(assignments or [])])
    with tempfile.TemporaryDirectory(dir=work) as folder:
        began = time.time()
        run, _ = train_web(Request(Path(folder) / "run", "gpu", overlay))
        total_s, events = time.time() - began, read_events(run.metrics_file)[0]
    last = {event["event"]: event for event in events}
    trained, reviews = last["trained"], [event["seconds"] for event in events if event["event"] == "round"]
    stepping_s = trained["seconds"] - sum(reviews)
    return {
        "samples": trained["samples"],
        "images_per_s": trained["images_per_s"],
        "images_per_s_between_reviews": trained["samples"] / stepping_s,
        "data_wait_share": trained["data_wait_share"] * trained["seconds"] / stepping_s,
        "reviews_s": reviews,
        "survey_and_start_s": last["start"]["time"] - began,
        "warm_up_s": last["ready"]["seconds"],
        "micro_batch": last["ready"]["micro_batch"],
        "total_s": total_s,
    }
