"""Lists from a folder per class."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raypipe.web.columns import PARTS, Role
from raypipe.web.labels import find_classes
from raypipe.web.locations import Location
from raypipe.web.sources import TEXT, FileSource, Listing
from renderers.errors import InputError

_PART_FOLDERS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def part_folder(root: Location, role: Role) -> Location:
    """The folder for `role` where `root` holds train/, val/ or test/, and otherwise `root`."""
    folders, _ = root.children()
    parts = {_PART_FOLDERS[name.lower()]: name for name in folders if name.lower() in _PART_FOLDERS}
    # Alone among other folders, "train" is the vehicle.
    if not parts or len(parts) == 1 < len(folders):
        return root
    for part in PARTS[role]:
        if part in parts:
            return root / parts[part]
    raise InputError(
        f"{root} has no folder {' or '.join(PARTS[role])}. To use {', '.join(parts.values())}, give that folder."
    )


def read_class_folders(root: Location, only: Sequence[str] | None = None) -> Listing:
    """The images at any depth under each of the root's folders, or under those named in `only`."""
    folders, _ = root.children()
    if folders and all(re.fullmatch(r"q\d{4,5}", name) for name in folders):
        raise InputError(
            f"{root}: folders such as {folders[0]} are WebVision's queries, not classes. "
            "Give the folder that holds info/."
        )
    if only is not None:
        folders = [name for name, place in zip(folders, find_classes(folders, only), strict=True) if place >= 0]
    found = root.each(lambda name: image_paths(root / name, f"{name}/"), folders)
    counts = [len(paths) for paths in found]
    if not sum(counts):
        raise InputError(
            f"{root} has no folders of images. Give one folder per class, a WebVision folder, a CSV file or Parquet."
        )
    paths = pa.concat_arrays(found)
    return Listing(paths, FileSource(root, paths), pa.array(folders).take(np.repeat(np.arange(len(folders)), counts)))


def image_paths(folder: Location, prefix: str = "") -> pa.Array:
    try:
        return pa.array([prefix + path for path in folder.images()], TEXT)
    except UnicodeEncodeError as error:
        raise InputError(f"{folder} holds {error.object!a}, whose name is not UTF-8. Rename it.") from error
