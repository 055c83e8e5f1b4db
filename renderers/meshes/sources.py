"""The paths that a user names, to mesh files with their classes and axes; docs/meshes.md has the rules."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from renderers.errors import InputError
from renderers.meshes import layouts
from renderers.meshes.axes import FILE_NAME, AxesFile, checked_axes, nearest_axes_file
from renderers.meshes.layouts import MESH_SUFFIXES, SYNSET

ASSET_FOLDERS = frozenset({"textures", "texture", "images", "materials", "maps"})
FORMATS = ", ".join(MESH_SUFFIXES)


@dataclass(frozen=True)
class MeshSource:
    """A mesh file, and the file's own axes that point up and to the object's front."""

    path: Path  # absolute
    class_name: str
    up: str
    front: str
    within: tuple[str, ...] = ()  # resolved folders, outside which the files that it names are not read
    named_by_file: bool = False  # the class is only the file's name, as in a flat folder


def find_meshes(paths: Sequence[Path], *, up: str | None = None, front: str | None = None) -> list[MeshSource]:
    """Each mesh once, in the order of `paths` and then by name. `up` and `front` override all else."""
    if not paths:
        raise InputError("no meshes were named. Give a mesh file or a folder of meshes.")
    overrides = checked_axes({"up": up, "front": front}, "")
    class_of_folder = functools.cache(lambda folder: layouts.class_of_folder(Path(folder)))
    axes_files: dict[str, AxesFile | None] = {}
    sources: dict[str, MeshSource] = {}
    for given in paths:
        # Not resolved: a link's own name may be the class.
        top = Path(os.path.normpath(Path(given).expanduser().absolute()))
        within_of = _confinement(top)
        for found, real, folder in _chosen_files(top):
            if real in sources:
                continue
            path = Path(found)
            known_folder, (layout_up, layout_front) = layouts.recognise(found, real)
            folder = known_folder or folder
            class_name = class_of_folder(folder) if folder else path.stem
            axes_file = nearest_axes_file(found.rpartition("/")[0], axes_files)
            chosen = (axes_file.axes_of(path, class_name) if axes_file else {}) | overrides
            axes = chosen.get("up", layout_up), chosen.get("front", layout_front)
            if axes[0][1] == axes[1][1]:
                raise InputError(
                    f"{path}: up ({axes[0]}) and front ({axes[1]}) lie on one axis. "
                    f"Set both, with --up and --front or in {FILE_NAME}."
                )
            sources[real] = MeshSource(path, class_name, *axes, within_of(found, real), named_by_file=not folder)
    return list(sources.values())


def _confinement(top: Path) -> Callable[[str, str], tuple[str, ...]]:
    """Gives the folders that a mesh may read from, by its path and its resolved path; docs/meshes.md has the rule."""
    is_folder, resolve = top.is_dir(), functools.cache(os.path.realpath)
    named = (resolve(top),) if is_folder else _around(f"{resolve(top.parent)}/{top.name}")

    def within(found: str, real: str) -> tuple[str, ...]:
        if is_folder and real.startswith(f"{named[0]}/"):
            return (*named, *_around(real)) if layouts.is_models_folder(named[0]) else named
        # A link leads elsewhere, which opens that place to the meshes that lie there, and to no other.
        linked = (resolve(folder) for folder in Path(found).parents if top in folder.parents)
        return tuple(dict.fromkeys((*named, *_around(real), *(f for f in linked if real.startswith(f"{f}/")))))

    return within


def _around(file: str) -> tuple[str, ...]:
    folder = Path(file).parent
    return tuple(os.path.normpath(folder / name) for name in (".", "../textures", "../images"))


def _chosen_files(top: Path) -> list[tuple[str, str, str | None]]:
    """STEP files among other meshes are mostly their sources or assemblies, so they count only as flat parts.

    They all count in a folder that is not complete without them.
    """
    try:
        found = list(_files(top, with_step=False))
    except InputError:
        return list(_files(top, with_step=True))
    if not top.is_dir() or any(folder for _, _, folder in found):
        return found
    real = os.path.realpath(top)
    return [(entry.path, layouts.resolved(entry, real), None) for entry in layouts.contents(str(top), True)[0]]


def _files(top: Path, with_step: bool) -> Iterator[tuple[str, str, str | None]]:
    """Each mesh's path, its path with links resolved, and its class folder if it has one."""
    try:
        top.stat()
    except OSError as error:
        raise InputError(f"{top}: {error.strerror}. Give a mesh file or a folder of meshes.") from error
    real = os.path.realpath(top)
    if not top.is_dir():
        if top.suffix.lower() not in MESH_SUFFIXES:
            raise InputError(f"{top}: not a mesh file. Give a folder, or a file that ends in {FORMATS}.")
        yield str(top), real, None
        return

    files, folders = layouts.contents(str(top), with_step)
    if not files and [entry.name for entry in folders] == ["CAD"] and _holds_only_folders(folders[0], with_step):
        yield from _files(top / "CAD", with_step)
        return
    under = {
        e.path: list(layouts.walk(e.path, layouts.resolved(e, real), frozenset({real}), with_step)) for e in folders
    }
    if not files and not any(under.values()):
        raise InputError(f"{top}: holds no meshes. Add files that end in {FORMATS}, or unpack its archives.")

    splits = {entry.name.lower() for entry in folders if under[entry.path]}
    if "train" in splits and splits & {"test", "val", "valid", "validation"}:
        raise InputError(f"{top}: its folders are splits, not classes. Name one, such as {top / 'train'}.")
    synset = next((str(folder) for folder in (top, Path(real)) if SYNSET.fullmatch(folder.name)), None)
    if not synset:  # below a synset the folders are models, and ShapeNet ships a few empty ones
        _refuse_empty_classes({Path(folder): bool(meshes) for folder, meshes in under.items()})
    for entry in files:
        yield entry.path, layouts.resolved(entry, real), synset
    for folder, meshes in under.items():
        for found, target in meshes:
            yield found, target, synset or folder


def _holds_only_folders(folder: os.DirEntry[str], with_step: bool) -> bool:
    return not layouts.contents(folder.path, with_step)[0]


def _refuse_empty_classes(has_meshes: dict[Path, bool]) -> None:
    if not any(has_meshes.values()):  # a flat folder: these hold its textures or other things
        return
    classes = [folder for folder in has_meshes if SYNSET.fullmatch(folder.name)] or list(has_meshes)
    for folder in classes:
        if not has_meshes[folder] and folder.name.lower() not in ASSET_FOLDERS:
            raise InputError(
                f"{folder}: this class folder holds no meshes. Add files that end in {FORMATS}, or remove it."
            )
