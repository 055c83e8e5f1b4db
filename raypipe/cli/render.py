"""`raypipe render`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raypipe.cli.options import Backgrounds, Config, Front, Seed, Set, Up, ViewPrior, WholeSphere, overlay
from renderers.errors import InputError

Angle = Annotated[float | None, Option(metavar="DEG", help="Fix this angle; it is random by default.")]


def render(
    out: Annotated[Path, Option(metavar="DIR", help="Receives the dataset; the same command continues it.")],
    meshes: Annotated[list[Path] | None, Argument(help="Mesh files or folders; else built-in shapes.")] = None,
    count: Annotated[int | None, Option(help="Views in all; 100 by default.")] = None,
    size: Annotated[int | None, Option(metavar="PX", help="299 by default.")] = None,
    azimuth: Angle = None,
    elevation: Angle = None,
    tilt: Angle = None,
    backgrounds: Backgrounds = None,
    view_prior: ViewPrior = None,
    whole_sphere: WholeSphere = False,
    from_run: Annotated[Path | None, Option(metavar="RUN", help="Draw views as this pose run last did.")] = None,
    layers: Annotated[str | None, Option(help="Any of mask (default), instances, depth, normals, coordinates.")] = None,
    format: Annotated[str | None, Option(help="folder (the default), coco, bop or webdataset.")] = None,
    frame: Annotated[str | None, Option(metavar="WxH", help="Whole frames of this size, in place of crops.")] = None,
    intrinsics: Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="The frames' camera, as in OpenCV.")] = None,
    objects: Annotated[int | None, Option(help="Labelled objects in each frame; 1 by default.")] = None,
    distractors: Annotated[int | None, Option(help="Unlabelled objects in each frame.")] = None,
    start: Annotated[int | None, Option(help="The first sample's number; 0 by default.")] = None,
    workers: Annotated[int | None, Option(help="By default one per CPU, once the size pays for Ray.")] = None,
    preview: Annotated[bool, Option("--preview", help="Only show each mesh from the front, left and top.")] = False,
    renderer: Annotated[str | None, Option(help="raster (the default) or pyrender.")] = None,
    up: Up = None,
    front: Front = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Write labelled views of meshes to a folder."""
    from raypipe.cluster.render_job import render_dataset
    from raypipe.datasets.inputs import dataset_settings
    from raypipe.datasets.preview import write_previews
    from raypipe.pose.scene import Scene
    from raypipe.pose.settings import WHOLE_SPHERE
    from raypipe.runs.folder import local_result

    options = {
        "meshes": meshes or None,
        "count": count,
        "size": size,
        "azimuth": azimuth,
        "elevation": elevation,
        "tilt": tilt,
        "backgrounds": backgrounds,
        "view_prior": view_prior,
        "layers": None if layers is None else layers.replace(",", " ").split(),
        "format": format,
        "frame.size": _numbers("--frame", frame, "640x480"),
        "frame.intrinsics": _numbers("--intrinsics", intrinsics, "600,600,319.5,239.5"),
        "frame.objects": objects,
        "frame.distractors": distractors,
        "from_run": from_run,
        "start": start,
        "renderer": renderer,
        "up": up,
        "front": front,
        "seed": seed,
    }
    sphere = {
        key: value for key, value in WHOLE_SPHERE.items() if whole_sphere and key.startswith(("buckets", "views"))
    }
    settings = dataset_settings(overlay(config, assignments, options, sphere))
    out = local_result(out)
    if preview:
        print(*write_previews(Scene.open(settings), out), sep="\n")
    else:
        print(render_dataset(settings, out, workers))


def _numbers(option: str, text: str | None, example: str) -> list[str] | None:
    if text is None:
        return None
    numbers, wanted = (re.split(r"[x, ]+", each.strip().lower()) for each in (text, example))
    if len(numbers) != len(wanted):
        raise InputError(f"{option} {text}: give {len(wanted)} numbers, such as {example}.")
    return numbers
