"""Cleaning a web-sized list from five models' streamed predictions."""

import resource
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from raypipe.web.balance import Balance
from raypipe.web.cleaning import DROP, clean
from raypipe.web.evidence import Evidence, collect, summarise
from raypipe.web.probabilities import CHUNK_VALUES, mean_probabilities

MODELS = 5
DRAWN = 30_000  # at a time
WRONG_SHARE = OUTSIDE_SHARE = 0.15


def planning(rows: int = 2_400_000, classes: int = 1000, repeats: int = 5) -> dict[str, Any]:
    """Medians of grouping a skewed list (once a model), planning an epoch, and drawing all of it (as it trains)."""
    labels = (classes * np.random.default_rng(0).random(rows, np.float32) ** 2).astype(np.int32)
    marks = []
    for seed in range(repeats):
        began = time.perf_counter()
        balance = Balance(labels, 1)
        grouped = time.perf_counter()
        epoch = balance.plan_epoch(rows, [seed])
        planned = time.perf_counter()
        for start in range(0, rows, DRAWN):
            epoch.rows(np.arange(start, min(start + DRAWN, rows)))
        marks.append((began, grouped, planned, time.perf_counter()))
    seconds = np.median(np.diff(marks), axis=0).tolist()
    return {"rows": rows, "classes": classes, **dict(zip(("group_s", "plan_epoch_s", "draw_s"), seconds, strict=True))}


def cleaning(rows: int = 2_400_000, classes: int = 1000) -> dict[str, Any]:
    """Plan an epoch; then average, summarise, collect and clean made-up predictions. Making them up is not timed."""
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=rows, dtype=np.int32)
    given = np.where(rng.random(rows) < WRONG_SHARE, rng.integers(classes, size=rows, dtype=np.int32), true)
    true[rng.random(rows) < OUTSIDE_SHARE] = DROP
    planned, making_s = planning(rows, classes), 0.0

    def chunks() -> Iterator[tuple[np.ndarray, Evidence]]:
        nonlocal making_s
        stream = _predictions(true, classes, rng)
        while True:
            began = time.perf_counter()
            chunk = next(stream, None)
            making_s += time.perf_counter() - began
            if chunk is None:
                return
            ids, models = chunk
            yield ids, summarise(mean_probabilities(models), given[ids])

    began = time.perf_counter()
    evidence = collect(rows, chunks())
    collected = time.perf_counter()
    labels, _ = clean(evidence, given, classes)
    finished = time.perf_counter()
    return {
        **planned,
        "summarise_s": collected - began - making_s,
        "clean_s": finished - collected,
        "total_s": finished - began - making_s,
        "peak_rss_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "wrong_before": float((given != true).mean()),
        "wrong_after": float((labels != true)[labels != DROP].mean()),
        "dropped": float((labels == DROP).mean()),
    }


def _predictions(
    true: np.ndarray, classes: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, tuple[np.ndarray, ...]]]:
    """Yield row numbers and each model's probabilities for them, in buffers that the next chunk reuses."""
    step = max(1, CHUNK_VALUES // classes)
    # Every chunk has the same random background, and only the peak on each row's true class is rewritten.
    mass = rng.uniform(0.3, 0.95, step).astype(np.float32)
    background = rng.dirichlet(np.full(classes, 0.3), (MODELS, step)).astype(np.float32) * (1 - mass[:, None])
    for start in range(0, len(true), step):
        ids = np.arange(start, min(start + step, len(true)))
        models, places = background[:, : len(ids)], np.arange(len(ids))
        inside = true[ids] != DROP
        peak = (slice(None), places[inside], true[ids][inside])
        saved_peak, saved_outside = models[peak], models[:, ~inside]
        models[peak] += mass[places[inside]]
        models[:, ~inside] /= 1 - mass[places[~inside], None]
        yield ids, tuple(models)
        models[peak], models[:, ~inside] = saved_peak, saved_outside
