"""Curves, and where the time went."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

import numpy as np

from raypipe.report.parts import Page
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import Event, read_events, scalars

MOST_POINTS = 300
TITLES = {
    "loss": "Training loss",
    "val_acc_pi_6": "Validation Acc(pi/6)",
    "val_median_error_deg": "Validation median error (degrees)",
    "val_azimuth_acc_24": "Validation azimuth accuracy, 24 bins",
    "val_error": "Validation error",
    "val_top1": "Validation top-1",
    "val_top5": "Validation top-5",
    "probe_accuracy": "Probe accuracy",
    "sampling_entropy": "Sampling entropy (bits)",
    "images_per_s": "Images/s",
    "data_wait_share": "Share of time waiting for data",
}

Curves = dict[str, dict[int, float]]  # by name, then by samples


def curves_of(events: list[Event]) -> dict[str, Curves]:
    """By stage. What a resume trained again counts as it was the last time."""
    stages: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for event in events:
        curves = stages[event.get("stage", "")]
        if event["event"] == "start":
            for name, curve in curves.items():
                curves[name] = {samples: y for samples, y in curve.items() if samples <= event["samples"]}
        for name, value in scalars(event).items():
            if "samples" in event:
                curves[name][event["samples"]] = value
    return stages


def charts(lines: dict[str, Curves]) -> list[dict[str, Any]]:
    found = (
        {"title": title, "lines": [[line, _thinned(x[name])] for line, x in lines.items() if x.get(name)]}
        for name, title in TITLES.items()
    )
    return [chart for chart in found if chart["lines"]]


def add_training(page: Page, run: RunFolder, _: dict[str, Any]) -> None:
    events = read_events(run.metrics_file)[0]
    progress = [event for event in events if event["event"] == "progress"]
    if not progress:
        page.notes.append("Training has reported no progress yet.")
        return
    last = progress[-1]
    if not run.results_file.exists():
        page.facts.append((f"{last['samples'] / last['total']:.0%}", f"of {last.get('stage', 'training')} done"))
    seconds = sum(event["seconds"] for event in progress)
    page.facts.append(
        (
            f"{sum(x['images_per_s'] * x['seconds'] for x in progress) / seconds:,.0f}",
            "images/s" + " per model" * ("stage" in last),
        )
    )
    page.add("curves", "Curves", "Against the images trained on.", data=charts(_by_model(curves_of(events))))
    spent = time_spent(events)
    rendering = spent.pop("rendering")
    text = "Summed over resumes, and over models even if they trained side by side."
    if rendering:
        text += f" Meanwhile its render actors spent {_duration(rendering)} rendering."
    total = sum(spent.values())
    page.add("time", "Time", text, rows=[(name, _duration(x), x / total) for name, x in spent.items()])


def time_spent(events: list[Event]) -> dict[str, float]:
    """Seconds. A round's review falls within the next `progress` event of its stage, if there is one."""
    spent = dict.fromkeys(("training", "waiting for data", "scoring and saving", "preparing", "rendering"), 0.0)
    reviews: dict[str | None, float] = {}
    for event in events:
        stage = event.get("stage")
        match event["event"]:
            case "progress":
                waited = event["seconds"] * event["data_wait_share"]
                spent["waiting for data"] += waited
                spent["training"] += max(event["seconds"] - waited - reviews.pop(stage, 0), 0)
            case "round":
                reviews[stage] = event["seconds"]
                spent["scoring and saving"] += event["seconds"]
            case "ready":
                reviews.pop(stage, None)
                spent["preparing"] += event["seconds"]
            case "rendered":
                spent["rendering"] += event["seconds"]
    return spent


def _by_model(stages: dict[str, Curves]) -> dict[str, Curves]:
    """A web model's rounds, end to end."""
    lines: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for stage, curves in stages.items():
        line = lines[stage.rpartition(", ")[2]]
        before = max(line["loss"], default=0)
        for name, curve in curves.items():
            line[name] |= {before + samples: value for samples, value in curve.items()}
    return lines


def _thinned(curve: dict[int, float]) -> list[list[float]]:
    """Neighbours are averaged where there are too many."""
    points = np.array(sorted(curve.items()))
    means = (part.mean(axis=0) for part in np.array_split(points, min(len(points), MOST_POINTS)))
    return [[round(x), float(f"{y:.4g}")] for x, y in means]


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
