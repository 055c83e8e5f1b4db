"""Scores, sample renders, and the best and worst photos."""

from pathlib import Path
from typing import Any

import numpy as np

from raypipe.report.parts import Page
from raypipe.report.thumbnails import Thumbnails, encode
from raypipe.runs.folder import RunFolder
from renderers.errors import InputError
from renderers.images import read_rgb

PHOTOS = 12
PHOTO_PX = 256
MARGIN = 0.15
SETS = {"val": "validation", "test": "test", "unseen_shapes": "unseen shapes"}
COLUMNS = {"count": ",", "acc_pi_6": ".3f", "median_error_deg": ".1f", "azimuth_acc_24": ".3f"}


def add_scores(page: Page, run: RunFolder, config: dict[str, Any]) -> None:
    for key, scores in (run.results() or {}).items():
        if config["task"] == "digits":
            page.facts.append((f"{scores['error']:.2%}", f"error, {SETS[key]}"))
            continue
        page.facts += [
            (f"{scores['acc_pi_6']:.3f}", f"Acc(pi/6), {SETS[key]}"),
            (f"{scores['median_error_deg']:.1f}°", f"median error, {SETS[key]}"),
        ]
        named = [("class mean", scores), *scores["per_class"].items()]
        rows = [[name, *(format(x[column], form) for column, form in COLUMNS.items())] for name, x in named]
        header = ["class", "objects", "Acc(pi/6)", "MedErr", "azimuth/24"]
        page.add("table", f"Scores: {SETS[key]}", header=header, rows=rows)


def add_renders(page: Page, run: RunFolder, _: dict[str, Any]) -> None:
    if (file := run.path / "renders.png").exists():
        page.add("pictures", "Renders", "Views as training draws them.", pictures=[encode(read_rgb(file), 1536, 80)])


def add_photos(thumbnails: Thumbnails, page: Page, run: RunFolder, config: dict[str, Any]) -> None:
    for key, scores in (run.results() or {}).items():
        if config["task"] == "pose" and key in ("val", "test"):
            if (file := run.path / f"predictions-{key}.npz").exists():
                _add_ranked(page, SETS[key], dict(np.load(file)), thumbnails)
            else:
                page.notes.append(f"This run kept no predictions for its {scores['count']:,} {SETS[key]} photos.")


def _add_ranked(page: Page, name: str, photos: dict[str, np.ndarray], thumbnails: Thumbnails) -> None:
    order = np.argsort(photos["error_deg"], kind="stable")
    best = order[: min(PHOTOS, (len(order) + 1) // 2)]
    worst = order[len(best) :][::-1][:PHOTOS]
    groups = {}
    for title, rows in (("Worst", worst), ("Best", best)):
        asked = [(Path(photos["images"][row]), photos["boxes"][row], photos["predicted_deg"][row]) for row in rows]
        pictures = thumbnails.get(list(map(repr, asked)), lambda new, asked=asked: (_draw(*asked[i]) for i in new))  # type: ignore[misc]
        groups[title] = [
            {key: values[row].tolist() for key, values in photos.items()} | {"picture": picture}
            for row, picture in zip(rows, pictures, strict=True)
        ]
    text = "With the predicted axes. Angles are azimuth, elevation and tilt; the error honours declared symmetries."
    page.add("photos", f"Photos: {name}", text, groups=groups)


def _draw(image: Path, box: np.ndarray, angles_deg: np.ndarray) -> str | None:
    from raypipe.pose.crops import clamp_box
    from raypipe.pose.pictures import draw_axes

    try:
        photo = read_rgb(image)
        corners = clamp_box(box, photo.size).reshape(2, 2)
    except InputError:
        return None
    side = (1 + 2 * MARGIN) * np.ptp(corners, axis=0).max()
    origin = corners.mean(axis=0) - side / 2
    square = photo.crop(tuple(np.rint([*origin, *origin + side]))).resize((PHOTO_PX, PHOTO_PX))
    return encode(draw_axes(square, ((corners - origin) * PHOTO_PX / side).ravel(), angles_deg), PHOTO_PX, 80)
