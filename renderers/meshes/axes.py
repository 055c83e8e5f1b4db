"""meshes.yaml: which way is up and which is the front, and symmetry, for a folder, a class or a file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from renderers.camera import AXES
from renderers.classes import PASCAL_CLASSES
from renderers.errors import InputError
from renderers.meshes.layouts import class_of_folder
from renderers.plain_yaml import parse_yaml

FILE_NAME = "meshes.yaml"
FILE_NAMES = (FILE_NAME, "meshes.yml")  # in any letter case

ROUND = 360  # the order that stands for a solid of revolution

Axes = dict[str, Any]  # any of "up", "front" and the fields of Symmetry


class Symmetry(NamedTuple):
    turns: int = 1  # places in a full turn about the up axis at which the object looks the same
    flips: bool = False  # it looks the same after half a turn about the front axis
    mirror: bool = False  # its left mirrors its right

    @classmethod
    def of(cls, class_name: str, declared: Axes) -> "Symmetry":
        return cls(
            declared.get("turns", 1), declared.get("flips", False), declared.get("mirror", class_name in PASCAL_CLASSES)
        )


def checked_axes(given: dict[str, Any], where: str) -> Axes:
    """The axes that are set, each spelt as in `AXES`."""
    axes = {key: str(value).strip().lower().rjust(2, "+") for key, value in given.items() if value is not None}
    for key, axis in axes.items():
        if axis not in AXES:
            raise InputError(f"{where}{key} is {given[key]!r}, not an axis. Use one of {', '.join(AXES)}.")
    return axes


@dataclass(frozen=True)
class AxesFile:
    """One meshes.yaml."""

    folder: Path
    default: Axes
    classes: dict[str, Axes]
    files: dict[Path, Axes]

    @classmethod
    def read(cls, path: Path) -> "AxesFile":
        try:
            document = parse_yaml(path.read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"{path}: cannot be read as YAML ({error}). Correct or remove it.") from error
        document = _mapping(document, f"{path}: ")
        classes, files = (
            {
                name: _axes(entry, f"{path}: {section}: {name}: ")
                for name, entry in _mapping(document.get(section), f"{path}: {section}: ").items()
            }
            for section in ("classes", "files")
        )
        default = _axes(document, f"{path}: ", sections=("classes", "files"))

        folder = path.parent
        known = {name for e in folder.iterdir() for name in (e.name, e.stem, class_of_folder(e))}
        unknown = [name for name in classes if name not in known and name not in PASCAL_CLASSES]
        unknown += [name for name in files if not (folder / name).is_file()]
        if unknown:
            raise InputError(f"{path}: {unknown[0]!r} is not in {folder}. Correct the name or remove it.")
        return cls(folder, default, classes, {folder / name: axes for name, axes in files.items()})

    def axes_of(self, path: Path, class_name: str) -> Axes:
        """A file's entry overrides its class's, which overrides the folder's."""
        # A file that is named by itself is its own class, but still takes its class folder's axes.
        class_folder = path.parts[len(self.folder.parts)]
        of_class = self.classes.get(class_folder, self.classes.get(class_name, {}))
        return self.default | of_class | self.files.get(path, {})


def nearest_axes_file(folder: str, seen: dict[str, AxesFile | None]) -> AxesFile | None:
    """The meshes.yaml in `folder` or the closest one above it. `seen` remembers the answers."""
    if folder not in seen:
        names = list(FILE_NAMES)
        with suppress(OSError):  # a folder above may only let one pass through
            names = sorted(name for name in os.listdir(f"{folder}/") if name.lower() in FILE_NAMES)  # noqa: PTH208
        paths = [path for name in names if (path := Path(f"{folder}/{name}")).is_file()]
        if len(paths) > 1:
            raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one.")
        if paths:
            seen[folder] = AxesFile.read(paths[0])
        else:
            seen[folder] = nearest_axes_file(folder.rpartition("/")[0], seen) if folder else None
    return seen[folder]


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise InputError(f"{where}expected `key: value` lines, found {value!r}.")
    return value or {}


def _axes(value: Any, where: str, sections: tuple[str, ...] = ()) -> Axes:
    entry = _mapping(value, where)
    keys = ("up", "front", "symmetry", "mirror", *sections)
    for key in entry:
        if key not in keys:
            raise InputError(f"{where}unknown key {key!r}. The keys are {', '.join(keys)}.")
    return checked_axes({key: entry.get(key) for key in ("up", "front")}, where) | _symmetry(entry, where)


def _symmetry(entry: dict[str, Any], where: str) -> Axes:
    declared: Axes = {}
    if (given := entry.get("symmetry")) is not None:
        orders = {"up": "1", "front": "1"} | (given if isinstance(given, dict) else {"up": given})
        up = str(ROUND if orders["up"] == "round" else orders["up"])
        if len(orders) > 2 or up not in map(str, range(1, ROUND + 1)) or orders["front"] not in ("1", "2"):
            raise InputError(
                f"{where}symmetry is {given!r}. Give the order about the up axis, from 1 to {ROUND} or `round`; "
                "for a part that is also the same upside down, write it as {up: 6, front: 2}."
            )
        declared = {"turns": int(up), "flips": orders["front"] == "2"}
    if (mirror := entry.get("mirror")) is not None:
        if str(mirror).lower() not in ("true", "false"):
            raise InputError(f"{where}mirror is {mirror!r}. Use true or false.")
        declared["mirror"] = mirror.lower() == "true"
    return declared
