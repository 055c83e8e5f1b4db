"""The web procedure on CIFAR-10N, through Ray, with what each round adds on the clean test images."""

import io
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from typer import Option

from benchmarks.workload import data_folder
from raypipe.cli.options import Set, overlay
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request
from renderers.errors import InputError
from renderers.images import find_images, read_rgb

OUTSIDE = -1


def web(
    out: Annotated[Path, Option(help="A new folder for the data and the run.")],
    label_column: str = "worse_label",
    images: Annotated[int, Option(help="Training images, from the first on.")] = 50_000,
    long_tail: Annotated[float, Option(help="Keep this many times fewer of the last class than the first.")] = 1,
    outside: Annotated[float, Option(help="Replace this share by pieces of scenery, under their labels.")] = 0,
    preset: str = "cpu",
    test: Annotated[bool, Option(help="Score each round's models on the test images.")] = True,
    assignments: Set = None,
) -> dict[str, Any]:
    """Train on noisy labels alone; true ones score the label tables and the models afterwards."""
    from raypipe.cluster.web_job import train_web

    if out.exists():
        raise InputError(f"{out} exists, and a resumed run would be timed wrongly. Name a new folder.")
    out.mkdir(parents=True)
    encoded, given, truth = _training_set(label_column, images, long_tail, outside)
    pq.write_table(pa.table({"image": encoded, "label": given}), out / "train.parquet")
    (out / "classes.txt").write_text((data_folder("web/cifar10n") / "classes.txt").read_text())
    began = time.perf_counter()
    run, results = train_web(Request(out / "run", preset, overlay(None, assignments, {"data": out / "train.parquet"})))
    figures = {"images": len(given), "wrong": float((given != truth).mean()), "total_s": time.perf_counter() - began}
    for number, round_ in enumerate(results["rounds"]):
        round_ |= _cleaning_scores(run, number, given, truth) if number else {}
        round_ |= _test_scores(run, number) if test else {}
    return figures | results


def _training_set(column: str, count: int, long_tail: float, outside: float) -> tuple[list, np.ndarray, np.ndarray]:
    table = pa.concat_tables(map(pq.read_table, sorted(data_folder("web/cifar10n").glob("train*"))))[:count]
    rng = np.random.default_rng(0)
    table = table.filter(rng.random(len(table)) < long_tail ** (-table["clean_label"].to_numpy() / 9))
    encoded, truth = table["image"].to_pylist(), table["clean_label"].to_numpy().copy()
    planted = rng.choice(len(table), round(outside * len(table)), replace=False)
    for row, piece in zip(planted, _scenery(len(planted), rng), strict=True):
        encoded[row], truth[row] = piece, OUTSIDE
    return encoded, table[column].to_numpy(), truth


def _scenery(count: int, rng: np.random.Generator) -> Iterator[bytes]:
    """Squares of scene photos, at CIFAR's size and JPEG quality."""
    photos = [read_rgb(path) for path in find_images(data_folder("pose/backgrounds"))]
    for index in rng.integers(len(photos), size=count):
        side = rng.uniform(0.3, 1) * min(photos[index].size)
        left, top = rng.uniform(0, np.subtract(photos[index].size, side))
        photos[index].resize((32, 32), box=(left, top, left + side, top + side)).save(file := io.BytesIO(), "JPEG")
        yield file.getvalue()


def _cleaning_scores(run: RunFolder, number: int, given: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    from raypipe.training.checkpoints import read_tensors
    from raypipe.web.stages import Round

    labels = read_tensors(Round.of(run, number).labels_file)["labels"].numpy()
    scores = {"f1": f1(labels != given, given != truth), "wrong_after": float((labels != truth)[labels >= 0].mean())}
    if (truth == OUTSIDE).any():
        scores["outside_dropped"] = float((labels[truth == OUTSIDE] < 0).mean())
    return scores


def f1(flagged: np.ndarray, wrong: np.ndarray) -> float:
    return float(200 * (flagged & wrong).sum() / max(1, flagged.sum() + wrong.sum()))


def _test_scores(run: RunFolder, number: int) -> dict[str, Any]:
    import torch

    from raypipe.settings import build
    from raypipe.training.memory import keep_freed_memory
    from raypipe.training.precision import evaluating
    from raypipe.web.crops import centre_crops, stored_side
    from raypipe.web.decoding import read_squares
    from raypipe.web.ensemble import combine
    from raypipe.web.lists import read_list
    from raypipe.web.settings import WebSettings
    from raypipe.web.stages import Round, load_ensemble

    keep_freed_memory()
    stored = run.trained("web")
    settings, device = (
        build(WebSettings, stored["settings"]),
        torch.device("cuda" if torch.cuda.is_available() else "cpu"),
    )
    images, size = (
        read_list(str(data_folder("web/cifar10n")), "test", classes=stored["classes"]),
        settings.backbone.size,
    )
    squares = torch.from_numpy(read_squares(images, np.arange(len(images)), stored_side(size), "centre")[0])
    batches = centre_crops(squares, size, 1).to(device).split(250)
    ensemble = load_ensemble(Round.of(run, number).ensemble_state(settings.checkpoint), settings.backbone, device)
    with evaluating(ensemble):
        alone = torch.stack([torch.cat([member.probabilities(x) for x in batches]) for member in ensemble.members])
    hits = [
        (p.argmax(dim=1).cpu().numpy() == images.labels)
        for p in (combine(alone, ensemble.weights), alone.mean(0), *alone)
    ]
    np.save(Round.of(run, number).path / "test-hits.npy", hits)  # for paired intervals between runs
    layer, average, *models = (float(hit.mean()) for hit in hits)
    return {"test_top1": layer, "test_top1_averaged": average, "test_models_top1": models}
