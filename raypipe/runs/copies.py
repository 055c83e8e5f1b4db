"""Local copies of what a command reads from a bucket, and its results on their way there. Local paths pass through."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from raypipe.runs.folder import lasting
from raypipe.runs.mirror import CONFIG, STATE, checkpoint_of, whole
from raypipe.s3 import objects
from raypipe.s3.paths import COPIES, address_of, stand_in, stands_in
from raypipe.settings import Settings, named_paths
from raypipe.tables import read_table, stream_table
from renderers.errors import InputError
from renderers.images import IMAGE_SUFFIXES
from renderers.meshes.axes import FILE_NAMES

# These count from any folder on the way up, which may be too large to list.
ABOVE_MESHES = {"taxonomy.json"} | {
    case(name.stem) + suffix
    for name in map(Path, FILE_NAMES)
    for case in (str.lower, str.title, str.upper)
    for suffix in (name.suffix, name.suffix.upper())
}


def fetch(path: Path) -> Path:
    """A file or a folder. Only what has changed is copied again."""
    if stands_in(path := stand_in(path), COPIES):
        objects.get(path, info := objects.find(path))
        if info is None:
            objects.get_folder(path, found := objects.listing(path))
            if not found:
                raise InputError(f"{address_of(path)} does not exist. Check the address.")
    return path


def fetch_photos(path: Path) -> Path:
    """A table brings the images that it names."""
    if stands_in(path := fetch(path), COPIES) and path.is_file():
        names = read_table(path, ("image",)).texts("image")
        _fetch_present({Path(os.path.normpath(path.parent / name.replace("\\", "/"))) for name in names})
    return path


def fetch_meshes(path: Path) -> Path:
    """A file brings the materials and textures beside it."""
    if stands_in(path := fetch(path), COPIES):
        _fetch_present({folder / name for folder in path.parents if stands_in(folder, COPIES) for name in ABOVE_MESHES})
        if path.is_file():
            _fetch_present({x for x in _beside(path) if x.suffix.lower() in {".mtl", *IMAGE_SUFFIXES}})
    return path


def fetch_labels(path: Path) -> Path:
    """A label table brings the table that it amends, and the records of how both were written."""
    if stands_in(path := fetch(path), COPIES) and path.is_file():
        pieces = takewhile(lambda piece: "amends" in piece.columns, stream_table(path, ("id", "label"), ("amends",)))
        names = {name for piece in pieces for name in piece.columns["amends"] if name}
        _fetch_present(amended := {Path(os.path.normpath(path.parent / name)) for name in names})
        for table in (x for x in (path, *amended) if stands_in(x, COPIES)):
            _fetch_present({x for x in _beside(table) if objects.RECORD.fullmatch(x.name)})
    return path


def _beside(file: Path) -> set[Path]:
    """In the bucket, or among the copies."""
    return {*(file.parent / name for name in objects.listing(file.parent, recursive=False)), *file.parent.glob("*")}


def fetch_run(path: Path, *, model_only: bool = False) -> Path:
    """Never the weights in its checkpoints, which only training reads."""

    def wanted(name: str) -> bool:
        if model_only:
            return name in (CONFIG, "model.safetensors", "results.json")
        return not checkpoint_of(name) or Path(name).name in (STATE, "sampler.safetensors")

    if stands_in(path := stand_in(path), COPIES):
        found = whole(objects.listing(path))
        objects.get_folder(path, found, lambda name: CONFIG in found and wanted(name))
    return path


def fetch_inputs(*settings: Settings) -> None:
    """Everything that these settings name."""
    ways = dict.fromkeys(("meshes", "frame.distractor_meshes"), fetch_meshes)
    ways |= {"from_run": fetch_run, "labels": fetch_labels}
    ways |= dict.fromkeys(("real", "target", "val", "test"), fetch_photos)
    for key, path in dict.fromkeys(named for each in settings for named in named_paths(each)):
        ways.get(key, fetch)(path)


def _fetch_present(files: set[Path]) -> None:
    objects.each(lambda file: objects.get(file, objects.find(file)), (x for x in files if stands_in(x, COPIES)))


def send(*files: Path) -> None:
    """Those that are copies go to their place in the bucket."""
    objects.each(lambda file: objects.put(file, file.read_bytes()), (x for x in files if stands_in(x, COPIES)))


@contextmanager
def delivering(out: Path) -> Iterator[Path]:
    """Yields the folder to write results in. In a bucket it has to be new or empty."""
    if not stands_in(folder := stand_in(out), COPIES):
        yield lasting(out)
        return
    if objects.listing(folder):
        raise InputError(f"{address_of(folder)} already exists, and is never overwritten. Name a new or empty folder.")
    objects.get_folder(folder, {})
    yield folder
    send(*(folder / name for name in objects.local_files(folder)))
