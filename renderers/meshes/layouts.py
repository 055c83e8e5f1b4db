"""The folder layouts of ShapeNetCore and PASCAL3D+: which files are models, their classes and their axes."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from renderers.classes import PASCAL_CLASSES, SYNSET_CLASSES
from renderers.errors import InputError

STEP_SUFFIXES = (".step", ".stp")
MESH_SUFFIXES = (".obj", ".off", ".ply", ".stl", ".glb", *STEP_SUFFIXES)

DEFAULT_AXES = ("+y", "+z")  # up, front; glTF's
SYNSET = re.compile(r"0\d{7}")  # the leading zero tells ShapeNet's synsets from dates

_V1 = re.compile(rf"/(?P<name>{SYNSET.pattern})/[^/]+/model\.obj$")
# This file name is v2's alone, so it brings its axes even when the synset's folder has been renamed.
_V2 = re.compile(rf"(/(?P<name>{SYNSET.pattern})/[^/]+/models)?/model_normalized\.obj$")
_V2_FOLDER = re.compile(rf"/{SYNSET.pattern}/[^/]+/models$")
_CAD = re.compile(rf"/CAD/(?P<name>{'|'.join(PASCAL_CLASSES)})/\d+\.(?i:off)$")
_LAYOUT_AXES = ((_V2, ("+y", "-z")), (_V1, ("+y", "+x")), (_CAD, ("+z", "-y")))


def recognise(*spellings: str) -> tuple[str | None, tuple[str, str]]:
    """The class folder, if a known layout has one, and the axes, from a file's paths (link and target)."""
    for path in spellings:
        for layout, axes in _LAYOUT_AXES:
            if match := layout.search(path):
                return (path[: match.end("name")] if match["name"] else None), axes
    return None, DEFAULT_AXES


def is_models_folder(folder: str) -> bool:
    """The folder of a ShapeNetCore v2 model's mesh, beside which its images lie."""
    return bool(_V2_FOLDER.search(folder))


def class_of_folder(folder: Path) -> str:
    """A folder's name; for a synset, its PASCAL name or else its first name in ShapeNet's taxonomy."""
    if folder.name in SYNSET_CLASSES:
        return SYNSET_CLASSES[folder.name]
    taxonomy = folder.with_name("taxonomy.json")
    if not (SYNSET.fullmatch(folder.name) and taxonomy.is_file()):
        return folder.name
    try:
        names = {row["synsetId"]: row["name"].split(",")[0] for row in json.loads(taxonomy.read_bytes())}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{taxonomy}: not ShapeNet's taxonomy ({error}). Replace or remove it.") from error
    return names.get(folder.name, folder.name)


def contents(folder: str, with_step: bool) -> tuple[list[os.DirEntry[str]], list[os.DirEntry[str]]]:
    """The mesh files and the subfolders that count, each sorted by name."""
    try:
        with os.scandir(folder) as listing:
            entries = [e for e in listing if not e.name.startswith(".") and e.name != "__MACOSX"]
        entries.sort(key=lambda entry: entry.name)
        folders = [entry for entry in entries if entry.is_dir()]
        # Dangling links stay, so that they are reported as unreadable.
        files = [e for e in entries if e.name.lower().endswith(MESH_SUFFIXES) and not e.is_dir()]
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed ({error.strerror}). Fix or remove it.") from error

    # A part that was exported beside its STEP file counts once.
    steps = {file.name for file in files if file.name.lower().endswith(STEP_SUFFIXES)}
    exported = {file.name.rpartition(".")[0] for file in files if file.name not in steps}
    files = [
        file for file in files if file.name not in steps or (with_step and file.name.rpartition(".")[0] not in exported)
    ]

    # Tools leave converted copies and point clouds beside a ShapeNet model.
    if model := [file for file in files if _V1.search(file.path) or file.name == "model_normalized.obj"]:
        return model, []
    for entry in folders:
        if is_models_folder(entry.path):
            return [], [entry]
        if entry.name == "CAD" and any(_CAD.search(str(off)) for off in Path(entry).glob("*/*")):
            return [], [entry]
    if any(entry.name in SYNSET_CLASSES for entry in folders):
        folders = [e for e in folders if e.name in SYNSET_CLASSES or not SYNSET.fullmatch(e.name)]
    return files, folders


def walk(folder: str, real: str, above: frozenset[str], with_step: bool) -> Iterator[tuple[str, str]]:
    """Every mesh under `folder`, as found and with links resolved. `real` and `above` are resolved paths."""
    if real in above:  # a link to a folder that holds it
        return
    files, folders = contents(folder, with_step)
    for entry in files:
        yield entry.path, resolved(entry, real)
    for entry in folders:
        yield from walk(entry.path, resolved(entry, real), above | {real}, with_step)


def resolved(entry: os.DirEntry[str], real_parent: str) -> str:
    """Like `os.path.realpath`, without its system call for each part of each path."""
    return os.path.realpath(entry) if entry.is_symlink() else f"{real_parent}/{entry.name}"
