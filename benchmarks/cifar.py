"""CIFAR-10N as a noisy training set, and label tables scored against its true labels."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.workload import data_folder
from raypipe.runs.folder import RunFolder
from renderers.errors import InputError
from renderers.images import find_images, read_rgb

OUTSIDE = -1


def write_training_set(
    out: Path, column: str, long_tail: float = 1, outside: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Write `out`/train.parquet, with no true labels in it. Returns the given and the true labels."""
    if out.exists():
        raise InputError(f"{out} exists, and a resumed run would be timed wrongly. Name a new folder.")
    source, rng = data_folder("web/cifar10n"), np.random.default_rng(0)
    table = pa.concat_tables(map(pq.read_table, sorted(source.glob("train*"))))
    table = table.filter(rng.random(len(table)) < long_tail ** (-table["clean_label"].to_numpy() / 9))
    encoded, truth = table["image"].to_pylist(), table["clean_label"].to_numpy().copy()
    planted = rng.choice(len(table), round(outside * len(table)), replace=False)
    for row, piece in zip(planted, _scenery(len(planted), rng), strict=True):
        encoded[row], truth[row] = piece, OUTSIDE
    out.mkdir(parents=True)
    pq.write_table(pa.table({"image": encoded, "label": table[column]}), out / "train.parquet")
    (out / "classes.txt").write_text((source / "classes.txt").read_text())
    return table[column].to_numpy(), truth


def _scenery(count: int, rng: np.random.Generator) -> Iterator[bytes]:
    """Squares of scene photos, at CIFAR's size and JPEG quality."""
    photos = [read_rgb(path) for path in find_images(data_folder("pose/backgrounds"))]
    for index in rng.integers(len(photos), size=count):
        side = rng.uniform(0.3, 1) * min(photos[index].size)
        left, top = rng.uniform(0, np.subtract(photos[index].size, side))
        photos[index].resize((32, 32), box=(left, top, left + side, top + side)).save(file := io.BytesIO(), "JPEG")
        yield file.getvalue()


def cleaning_scores(run: RunFolder, number: int, given: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    from raypipe.training.checkpoints import read_tensors
    from raypipe.web.stages import Round

    labels = read_tensors(Round.of(run, number).labels_file)["labels"].numpy()
    scores = {"f1": f1(labels != given, given != truth), "wrong_after": float((labels != truth)[labels >= 0].mean())}
    if (truth == OUTSIDE).any():
        scores["outside_dropped"] = float((labels[truth == OUTSIDE] < 0).mean())
    return scores


def f1(flagged: np.ndarray, wrong: np.ndarray) -> float:
    return float(200 * (flagged & wrong).sum() / max(1, flagged.sum() + wrong.sum()))
