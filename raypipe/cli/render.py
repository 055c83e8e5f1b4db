"""`raypipe render`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raypipe.cli.options import Backgrounds, Config, Front, Seed, Set, Up, ViewPrior, overlay

Angle = Annotated[float | None, Option(metavar="DEG", help="Fix this angle; it is random by default.")]


def render(
    out: Annotated[Path, Option(metavar="DIR", help="Receives images/, mask/ and labels.csv.")],
    meshes: Annotated[list[Path] | None, Argument(help="Mesh files or folders; else built-in shapes.")] = None,
    count: Annotated[int | None, Option(help="Views in all; 100 by default.")] = None,
    size: Annotated[int | None, Option(metavar="PX", help="299 by default.")] = None,
    azimuth: Angle = None,
    elevation: Angle = None,
    tilt: Angle = None,
    backgrounds: Backgrounds = None,
    view_prior: ViewPrior = None,
    layers: Annotated[str | None, Option(help="Written beside the images: mask (the default), or ''.")] = None,
    format: Annotated[str | None, Option(help="folder")] = None,
    renderer: Annotated[str | None, Option(help="raster (the default) or pyrender.")] = None,
    up: Up = None,
    front: Front = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Write labelled views of meshes to a folder."""
    from raypipe.pose.dataset import DatasetSettings, write_dataset
    from raypipe.settings import build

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
        "renderer": renderer,
        "up": up,
        "front": front,
        "seed": seed,
    }
    print(write_dataset(build(DatasetSettings, overlay(config, assignments, options)), out))
