"""`raypipe pose ...` and `raypipe demo`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from raypipe.cli.console import new_app
from raypipe.cli.options import (
    AsJson,
    Backgrounds,
    Config,
    Front,
    Meshes,
    Out,
    Real,
    Seed,
    Set,
    Target,
    Up,
    ViewPrior,
    WholeSphere,
    Workers,
    training_overlay,
)
from raypipe.cli.scores import format_scores
from raypipe.s3.paths import address_of

app = new_app("Viewpoint models: trained on renders, scored on photos.")

Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by `pose train`.")]
TITLES = {"val": "Validation photos", "test": "Test photos", "unseen_shapes": "Unseen built-in shapes"}


def demo(out: Out = None) -> None:
    """Train a small viewpoint model on the built-in shapes, with no download."""
    _train(out, "demo", {})


@app.command()
def train(
    out: Out = None,
    meshes: Meshes = None,
    backgrounds: Backgrounds = None,
    view_prior: ViewPrior = None,
    samples: Annotated[int | None, Option(help="Images to train on.")] = None,
    real: Real = None,
    target: Target = None,
    val: Annotated[Path | None, Option(metavar="PHOTOS", help="Photos that choose the best round.")] = None,
    test: Annotated[Path | None, Option(metavar="PHOTOS", help="Photos that are only scored.")] = None,
    up: Up = None,
    front: Front = None,
    whole_sphere: WholeSphere = False,
    preset: Annotated[str | None, Option(help="tiny, demo, cpu, gpu, accurate or paper; else gpu or cpu.")] = None,
    config: Config = None,
    assignments: Set = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Train on renders that SampleAhead steers. The same command again resumes."""
    _train(out, preset, training_overlay("pose", locals()))


def _train(out: Path | None, preset: str | None, settings: dict[str, Any]) -> None:
    from raypipe.cluster.pose_job import train_pose
    from raypipe.runs.request import Request

    run, results = train_pose(Request(out, preset, settings))
    for name, scores in results.items():
        print(f"{TITLES[name]}\n{format_scores(scores)}\n")
    print(f"Run: {address_of(run.path)}\nPictures: {', '.join(sorted(file.name for file in run.path.glob('*.png')))}")


@app.command()
def evaluate(
    run: Run,
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A photo table or a PASCAL3D+ release.")],
    detections: Annotated[Path | None, Option(metavar="DIR", help="Detection files, for AP and AVP.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run on labelled photos."""
    from raypipe.pose.predictor import Predictor
    from raypipe.runs.copies import fetch, fetch_photos, fetch_run

    predictor = Predictor.load(fetch_run(run, model_only=True))
    scores = predictor.evaluate(fetch_photos(photos), detections and fetch(detections))
    print(json.dumps(scores, indent=2) if as_json else format_scores(scores))


@app.command()
def predict(
    run: Run,
    images: Annotated[list[Path] | None, Argument(metavar="IMAGES...", help="Files or folders.")] = None,
    class_name: Annotated[str | None, Option("--class", metavar="NAME", help="What the photos show.")] = None,
    box: Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="In pixels; else the whole image.")] = None,
    table: Annotated[
        Path | None, Option("--boxes", metavar="CSV", help="In place of IMAGES: image,class,xmin,ymin,xmax,ymax.")
    ] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Save each photo here with its axes.")] = None,
) -> None:
    """Print each object's azimuth, elevation and tilt in degrees, and the confidence in them."""
    edges = _parse_box(box)
    if bool(images) == bool(table) or (table and box):
        raise BadParameter("give either IMAGES, with or without --box, or a table with --boxes")

    import numpy as np

    from raypipe.pose.photos import BOX_COLUMNS, read_boxes
    from raypipe.pose.pictures import save_axes
    from raypipe.pose.predictor import Predictor, Viewpoint
    from raypipe.runs.copies import delivering, fetch, fetch_photos, fetch_run
    from raypipe.tables import tab_cell
    from renderers.images import expand_folders

    predictor = Predictor.load(fetch_run(run, model_only=True))
    if table:
        photos = read_boxes(fetch_photos(table), class_name, predictor.classes)
        images, boxes = list(photos.images), photos.boxes
    else:
        images = expand_folders([fetch(path) for path in images or []])
        boxes = np.tile(edges, (len(images), 1))
    views = predictor.viewpoints(images, photos.classes if table else class_name, boxes)
    if draw:
        with delivering(draw) as folder:
            save_axes(images, boxes, np.array(views)[:, :3], folder)
    print("image", *Viewpoint._fields, *(("class", *BOX_COLUMNS) if table else ()), sep="\t")
    for row, (image, (*angles, confidence)) in enumerate(zip(images, views, strict=True)):
        which = [tab_cell(photos.classes[row]), *("" if np.isnan(x) else f"{x:g}" for x in boxes[row])] if table else []
        print(tab_cell(address_of(image)), *(f"{angle:.0f}" for angle in angles), f"{confidence:.2f}", *which, sep="\t")


def _parse_box(box: str | None) -> list[float]:
    if box is None:
        return [float("nan")] * 4
    try:
        left, top, right, bottom = map(float, box.split(","))
    except ValueError:
        left = top = right = bottom = 0
    if not (left < right and top < bottom):
        raise BadParameter("give X0,Y0,X1,Y1 in pixels, with X0 < X1 and Y0 < Y1", param_hint="--box")
    return [left, top, right, bottom]
