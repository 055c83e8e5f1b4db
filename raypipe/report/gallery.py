"""The relabelled and dropped images, for people to correct.

The page saves a whole label table if every decision fits in it. If not, it saves only the corrections, and names
the table that they amend.
"""

import json
from collections.abc import Iterator

import numpy as np
from PIL import Image

from raypipe.report.parts import Page
from raypipe.report.thumbnails import Thumbnails, encode
from raypipe.tables import safe_cell
from raypipe.web.decoding import READ_ROWS, read_whole
from raypipe.web.lists import ImageList

MOST_IMAGES = 2000
PICTURE_PX = 96
CARD_BYTES = 8_000_000
TABLE_BYTES = 3_000_000


def most_doubtful(rows: np.ndarray, given: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """The rows in the order in which they get a place: classes take turns, each with its least confident."""
    rows = rows[np.lexsort((confidence[rows], given[rows]))]
    turn = np.arange(len(rows)) - np.searchsorted(given[rows], given[rows])
    return rows[np.lexsort((confidence[rows], turn))]


def add_gallery(
    page: Page, images: ImageList, labels: np.ndarray, confidence: np.ndarray, table: str, thumbnails: Thumbnails
) -> None:
    changed = most_doubtful(np.flatnonzero(labels != images.labels), images.labels, confidence)
    if not len(changed):
        page.notes.append(f"{table} relabels and drops nothing, so there is nothing to review.")
        return
    rows = changed[:MOST_IMAGES]
    ids = images.ids.take(rows).to_pylist()

    def make(places: list[int]) -> Iterator[str | None]:
        for start in range(0, len(places), READ_ROWS):
            for pixels in read_whole(images, rows[places[start : start + READ_ROWS]], PICTURE_PX):
                yield None if isinstance(pixels, str) else encode(Image.fromarray(pixels), PICTURE_PX, 65)

    cards, size = [], 0
    for row, name, picture in zip(rows, ids, thumbnails.get(ids, make), strict=True):
        size += len(picture or "") + 2 * _bytes_in_page(name)
        if size > CARD_BYTES:
            break
        sure = None if np.isnan(confidence[row]) else round(float(confidence[row]), 3)
        decision = {"given": int(images.labels[row]), "label": int(labels[row]), "confidence": sure}
        cards.append({"id": name, "cell": safe_cell(name), "picture": picture, **decision})
    cards.sort(key=lambda card: 2 if card["confidence"] is None else card["confidence"])
    cells = list(map(safe_cell, images.classes))
    rest = _as_text(images, labels, np.sort(changed[len(cards) :]), cells)
    text = f"{len(changed):,} images were relabelled or dropped in {table}."
    if len(cards) < len(changed):
        text += f" The page holds the {len(cards):,} most doubtful, the classes taking turns."
    data = {"cards": cards, "classes": images.classes, "cells": cells, "rest": rest, "table": table}
    page.add("gallery", "Review", text + " The least confident come first.", data=data)


def _as_text(images: ImageList, labels: np.ndarray, rows: np.ndarray, cells: list[str]) -> str | None:
    """The rows as lines of id, given and label, or None if they are too long for the page."""
    lines, size = [], 0
    for row in rows:
        label = cells[labels[row]] if labels[row] >= 0 else ""
        lines.append(f"{safe_cell(images.ids[row].as_py())},{cells[images.labels[row]]},{label}\n")
        size += _bytes_in_page(lines[-1])
        if size > TABLE_BYTES:
            return None
    return "".join(lines)


def _bytes_in_page(text: str) -> int:
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&'"))
