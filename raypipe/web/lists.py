"""Lists of images and their labels, from every form of DATA; docs/image-lists.md has the forms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypipe.web.columns import Role
from raypipe.web.csv_lists import TABLE_SUFFIXES, read_csv_list, read_csv_paths
from raypipe.web.folders import image_paths, part_folder, read_class_folders
from raypipe.web.labels import number_labels
from raypipe.web.locations import Location
from raypipe.web.parquet import PARQUET_SUFFIXES, find_shards, read_parquet
from raypipe.web.sources import TEXT, FileSource, ImageSource, JoinedSource, Listing
from raypipe.web.webvision import is_webvision, read_webvision, read_webvision_test
from renderers.errors import InputError


@dataclass(frozen=True)
class ImageList:
    """One row per image, held in arrays so that tens of millions pickle quickly."""

    classes: tuple[str, ...]
    ids: pa.Array  # unique strings: the path as listed, or Parquet's id, or the row number
    labels: np.ndarray  # (N,) int32 places in `classes`; -1 in a list without labels
    source: ImageSource
    checksums: np.ndarray | None = None  # (N,) uint32 that the encoded images must still have

    def __len__(self) -> int:
        return len(self.labels)


def read_list(
    data: str,
    role: Role,
    *,
    label_column: str | None = None,
    mini: bool = False,
    classes: Sequence[str] | None = None,
) -> ImageList:
    """The part of `data` that `role` stands for. No image is opened.

    With `classes`, labels are matched to them by name. `mini` reads mini-WebVision from a WebVision
    folder, and from a folder per class, such as ImageNet's validation set, only the given classes.
    """
    found = Location.of(data).matches()
    if is_webvision(found[0]) and len(found) == 1:
        listing = read_webvision(found[0], role, mini)
    elif mini and role == "train":
        raise InputError(f"{data} has no info/train_filelist_google.txt. mini-WebVision needs a WebVision folder.")
    else:
        listing = _read_labelled(data, found, role, label_column, classes if mini else None)
    if listing.labels is None or not len(listing.labels):
        raise InputError(f"{data} lists no images for {role}. Give data with at least one.")
    names, labels = number_labels(listing.labels, listing.names, classes, listing.place or listing.source.name)
    if role == "train" and len(names) < 2:
        raise InputError(f"{data} has only the class {names[0]!r}. Give two or more, such as one folder for each.")
    return ImageList(names, _unique(listing.ids), labels, listing.source)


def read_unlabelled(images: Sequence[str]) -> ImageList:
    """Image files, folders of them, WebVision's test list, tables and Parquet, in the order given."""
    listings = [listing for text in images for listing in _read_unlabelled(text)]
    if not listings:
        raise InputError("No images were named. Give image files, folders, a CSV file or Parquet.")
    if len(listings) == 1:
        ids, source = listings[0].ids, listings[0].source
    else:
        ids = pa.concat_arrays([listing.ids for listing in listings])
        starts = np.cumsum([0, *(len(listing.ids) for listing in listings[:-1])])
        source = JoinedSource(tuple(listing.source for listing in listings), starts)
    return ImageList((), _unique(ids), np.full(len(ids), -1, np.int32), source)


def _read_labelled(
    data: str, found: list[Location], role: Role, label_column: str | None, only: Sequence[str] | None
) -> Listing:
    if _are_shards(found):
        return read_parquet(found, role, label_column)
    if len(found) > 1:
        raise InputError(f"{data} matches {len(found)} paths, not all of them Parquet files. End it with .parquet.")
    (location,) = found
    if not location.is_folder():
        if location.suffix not in TABLE_SUFFIXES:
            raise InputError(f"{data} is not a list of labelled images. Give a folder, a .csv file or Parquet.")
        return read_csv_list(location, role, label_column)
    folder = part_folder(location, role)
    if shards := find_shards(folder, role):
        return read_parquet(shards, role, label_column)
    return read_class_folders(folder, only)


def _read_unlabelled(text: str) -> list[Listing]:
    named = Location.of(text)
    found = named.matches()
    if _are_shards(found):
        listings = [read_parquet(found, None)]
    else:
        listings = [_read_images(location, text if location == named else str(location)) for location in found]
    if not any(len(listing.ids) for listing in listings):
        raise InputError(f"{text} holds no images. Give image files, folders, a CSV file or Parquet.")
    return listings


def _read_images(location: Location, spelling: str) -> Listing:
    if not location.is_folder():
        if location.suffix in TABLE_SUFFIXES:
            return read_csv_paths(location)
        return Listing(pa.array([spelling], TEXT), FileSource(location.parent, pa.array([location.name], TEXT)))
    if is_webvision(location):
        return read_webvision_test(location)
    if shards := find_shards(location, "test"):
        return read_parquet(shards, None)
    paths = image_paths(location)
    return Listing(paths, FileSource(location, paths))


def _are_shards(found: list[Location]) -> bool:
    # Spark writes a folder of shards under a name that ends in .parquet.
    return all(location.suffix in PARQUET_SUFFIXES for location in found) and not found[0].is_folder()


def _unique(ids: pa.Array) -> pa.Array:
    """The second `a.jpg` becomes `a.jpg#2`, the third `a.jpg#3`."""
    while len((encoded := ids.dictionary_encode()).dictionary) < len(ids):
        codes = encoded.indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        counts = np.bincount(codes)
        occurrence = np.empty(len(ids), np.int64)
        occurrence[order] = np.arange(1, len(ids) + 1) - np.repeat(counts.cumsum() - counts, counts)
        repeated = pa.array(occurrence > 1)
        numbers = pa.array(occurrence[occurrence > 1]).cast(TEXT)
        renamed = pc.binary_join_element_wise(ids.filter(repeated), numbers, pa.scalar("#", TEXT))
        ids = pc.replace_with_mask(ids, repeated, renamed)
    return ids
