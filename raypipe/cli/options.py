"""Options that several commands share, and how they become settings."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import BadParameter, Option

Out = Annotated[Path | None, Option(metavar="RUN", help="A folder or s3://; by default one under $RAYPIPE_RUNS.")]
Config = Annotated[Path | None, Option(metavar="FILE.yaml", help="Settings, on top of the preset or defaults.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; can be repeated.")]
Seed = Annotated[int | None, Option(help="Decides every random choice; 0 by default.")]
Backgrounds = Annotated[Path | None, Option(metavar="DIR", help="Photos to put behind the objects.")]
ViewPrior = Annotated[Path | None, Option(metavar="CSV", help="Where views lie: class, azimuth, elevation.")]
Meshes = Annotated[list[Path] | None, Option(metavar="DIR", help="Can be repeated; else built-in shapes.")]
Real = Annotated[Path | None, Option(metavar="PHOTOS", help="Labelled photos to train on too.")]
Target = Annotated[Path | None, Option(metavar="PHOTOS", help="Photos that steer; angles are optional.")]
Up = Annotated[str | None, Option(metavar="AXIS", help="The meshes' up axis, such as +y.")]
Front = Annotated[str | None, Option(metavar="AXIS", help="The axis that the meshes face, such as +z.")]
Workers = Annotated[int | None, Option(help="Data-parallel workers; by default one per GPU.")]
WholeSphere = Annotated[bool, Option("--whole-sphere", help="Views from all sides, at any tilt.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

SETTINGS_OF = {
    "pose": "raypipe.pose.settings:PoseSettings",
    "digits": "raypipe.digits.settings:DigitsSettings",
    "web": "raypipe.web.settings:WebSettings",
}
# The training commands' options, by the names of their parameters, and the settings that they stand for.
SAME_NAME = ("data", "meshes", "backgrounds", "view_prior", "real", "target", "val", "test", "up", "front", "seed")
WEB_ONLY = ("label_column", "labels", "mini", "epochs", "models", "rounds")
KEYS = {name: name for name in (*SAME_NAME, *WEB_ONLY)}
KEYS |= {"samples": "training.samples", "threshold": "cleaning.threshold", "workers": "placement.workers"}


def training_overlay(task: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """From a training command's parameters. A flag that is off and an empty list count as not given."""
    options = {KEYS[name]: x for name, x in parameters.items() if name in KEYS and x is not False and x != []}
    sphere = None
    if parameters.get("whole_sphere"):
        if task != "pose":
            raise BadParameter("it is only for pose", param_hint="--whole-sphere")
        sphere = resolve_name("raypipe.pose.settings:WHOLE_SPHERE")
    return overlay(parameters["config"], parameters["assignments"], options, sphere)


def overlay(
    config: Path | None, assignments: list[str] | None, options: dict[str, Any], sphere: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The config file, then what --whole-sphere stands for, then --set, then the options that were given."""
    from raypipe.settings import merge, parse_assignments
    from raypipe.studies.arms import without_rule

    given = {key: value for key, value in options.items() if value is not None}
    assigned = parse_assignments(assignments or [])
    return merge(without_rule(_read_config(config), assigned), sphere or {}, assigned, given)


def inherited_rule(config: Path | None, assignments: list[str] | None) -> list[str]:
    """The sampler's keys that come with the config file's policy, and so do not hold for another."""
    from raypipe.settings import flatten, parse_assignments
    from raypipe.studies.arms import POLICY, RULE

    from_file, assigned = (dict(flatten(x)) for x in (_read_config(config), parse_assignments(assignments or [])))
    return [key for key in RULE if POLICY in from_file and key not in assigned]


def _read_config(config: Path | None) -> dict[str, Any]:
    """Keys that an earlier run's config.yaml lacks get their defaults, as when it resumes, and not a preset's."""
    from raypipe.runs.copies import fetch
    from raypipe.settings import build, read_yaml

    content = read_yaml(fetch(config)) if config else {}
    if "raypipe_format" not in content:
        return content
    settings = content.get("settings") or {}
    kind = SETTINGS_OF.get(content.get("of") or content.get("task", ""))  # a dataset has no task, and no presets
    return build(resolve_name(kind), settings).model_dump(mode="json") if kind else settings
