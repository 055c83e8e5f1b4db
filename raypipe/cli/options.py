"""Options that several commands share, and how they become settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Out = Annotated[Path | None, Option(metavar="RUN", help="The run's folder; by default one under $RAYPIPE_RUNS.")]
Config = Annotated[Path | None, Option(metavar="FILE.yaml", help="Settings, on top of the preset or defaults.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; can be repeated.")]
Seed = Annotated[int | None, Option(help="Decides every random choice; 0 by default.")]
Backgrounds = Annotated[Path | None, Option(metavar="DIR", help="Photos to put behind the objects.")]
ViewPrior = Annotated[Path | None, Option(metavar="CSV", help="Where views lie: class, azimuth, elevation.")]
Up = Annotated[str | None, Option(metavar="AXIS", help="The meshes' up axis, such as +y.")]
Front = Annotated[str | None, Option(metavar="AXIS", help="The axis that the meshes face, such as +z.")]
Workers = Annotated[int | None, Option(help="Data-parallel workers; by default one per GPU.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def overlay(config: Path | None, assignments: list[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    """The config file, then --set, then the options that were given."""
    from raypipe.settings import merge, parse_assignments, read_yaml

    given = {key: value for key, value in options.items() if value is not None}
    from_file = read_yaml(config) if config else {}
    if "raypipe_format" in from_file:  # an earlier run's config.yaml
        from_file = from_file["settings"]
    return merge(from_file, parse_assignments(assignments or []), given)
