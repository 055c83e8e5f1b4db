"""`raypipe web clean` outside a run: the table's place, and cleaning from the user's own probabilities."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from raypipe.web.cleaning import clean
from raypipe.web.evidence import Evidence, collect, summarise
from raypipe.web.lists import ImageList
from raypipe.web.probabilities import read_mean_probabilities
from renderers.errors import InputError


def new_table(out: Path) -> Path:
    table = out / "labels.csv"
    if table.exists():
        raise InputError(f"{table} already exists, and is never overwritten. Name another folder with --out.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    return table


def clean_by_probabilities(images: ImageList, file: Path, threshold: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Labels and confidences. The file's rows follow the list, and its columns the list's classes."""

    def chunks() -> Iterator[tuple[np.ndarray, Evidence]]:
        done = 0
        for mean in read_mean_probabilities(file, len(images), len(images.classes)):
            rows, done = np.arange(done, done + len(mean)), done + len(mean)
            yield rows, summarise(mean, images.labels[rows])

    return clean(collect(len(images), chunks()), images.labels, len(images.classes), threshold)
