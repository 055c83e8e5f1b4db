"""Labelled photos and view priors, from a table or a PASCAL3D+ release; docs/photos.md has the forms."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from raypipe.class_names import class_indices
from raypipe.pose.crops import clamp_box, refuse_fractions
from raypipe.pose.orientation import read_orientation
from raypipe.pose.pascal3d import Release, Role, warn_skipped
from raypipe.tables import Table, column_key, path_as_stored, read_table
from renderers.errors import InputError
from renderers.stamps import content_digest

ANGLE_COLUMNS = ("azimuth", "elevation", "tilt")
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
_ALIASES = {"theta": "tilt", **{f"{name}_deg": name for name in ANGLE_COLUMNS}}
# Ignoring these as extra columns would silently use whole images.
_OTHER_BOX_COLUMNS = frozenset({"x0", "x1", "x2", "left", "box", "bbox", "bboxx", "bboxx1", "x", "w", "xcenter"})


@dataclass(frozen=True)
class Photos:
    """One row per object. Boxes and angles refer to the upright picture that `read_rgb` returns."""

    images: tuple[Path, ...]  # absolute
    classes: tuple[str, ...]
    boxes: np.ndarray  # (N, 4) 0-based pixel edges; NaN is the whole image
    angles_deg: np.ndarray  # (N, 3) azimuth in [0, 360), elevation, tilt in [-180, 180]; NaN without a label

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: ArrayLike | slice) -> "Photos":
        """The objects chosen by row numbers, a mask or a slice."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if np.size(rows) else slice(0)
        chosen = np.arange(len(self))[rows]
        return Photos(
            tuple(self.images[row] for row in chosen),
            tuple(self.classes[row] for row in chosen),
            self.boxes[chosen],
            self.angles_deg[chosen],
        )

    def class_indices(self, known: Sequence[str]) -> np.ndarray:
        """Each object's place in `known`, or -1."""
        return class_indices(self.classes, known)


def read_photos(path: Path, role: Role) -> Photos:
    """A whole photo table, or the part of a release that `role` stands for. Checks every image's header."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a CSV photo table or a PASCAL3D+ release folder.")
    if (path / "labels.csv").is_file():  # as `raypipe render` leaves it
        path = path / "labels.csv"
    return _read_release(Release(path), role) if path.is_dir() else _read_photo_table(path, labelled=role != "target")


def read_boxes(path: Path, class_name: str | None, known: Sequence[str]) -> Photos:
    """The objects of a table that needs no angles. `class_name`, or the only one known, stands in for a column."""
    only = known[0] if len(known) == 1 else None
    photos = _read_photo_table(path, labelled=False, class_name=class_name or only)
    if class_name and (photos.class_indices([class_name]) < 0).any():
        raise InputError(f"{path} names classes other than {class_name!r}. Leave --class out to use the table's.")
    return photos


def read_view_prior(path: Path) -> tuple[tuple[str, ...], np.ndarray]:
    """Each row's class, and its azimuth and elevation (N, 2)."""
    table = read_table(path, ("class", "azimuth", "elevation"), aliases=_ALIASES)
    classes = table.texts("class")
    if classes[-1].casefold() in {"total", "grand total", "sum", "average", "mean"}:
        raise table.error(-1, f"{classes[-1]!r} looks like a summary row, not a class. Remove the row.")
    # A tilt column is not read, and so need not be filled in.
    views = table.numbers(("azimuth", "elevation"))
    _check_elevations(table, views[:, 1])
    return tuple(classes), np.column_stack([_wrap_azimuth(views[:, 0]), views[:, 1]])


def _read_photo_table(path: Path, *, labelled: bool, class_name: str | None = None) -> Photos:
    required, optional = (ANGLE_COLUMNS, BOX_COLUMNS) if labelled else ((), (*ANGLE_COLUMNS, *BOX_COLUMNS))
    needed = ("image", *required) if class_name else ("image", "class", *required)
    table = read_table(path, needed, ("class", *optional), _ALIASES)
    _check_box_columns(table)
    names = table.texts("image")
    classes = [class_name] * len(names) if class_name and "class" not in table.columns else table.texts("class")
    angles, boxes = np.hsplit(table.numbers(required, optional), [3])
    _check_elevations(table, angles[:, 1])
    folder = path.parent.resolve()
    images = [folder / path_as_stored(name, lambda name: os.path.lexists(folder / name)) for name in names]
    in_doubt = _may_be_thousands(table)
    orientation_of = cache(read_orientation)
    for row, (image, box) in enumerate(zip(images, boxes, strict=True)):
        if 0 < np.isnan(angles[row]).sum() < 3:
            raise table.error(row, "some angles are missing. Give azimuth, elevation and tilt, or none of them.")
        if 0 < np.isnan(box).sum() < 4:
            raise table.error(row, "the box is partly empty. Give all four edges, or none for the image.")
        try:
            refuse_fractions(box)
            size = orientation_of(image).upright_size
            if row in in_doubt and 1000 * float(in_doubt[row]) <= max(size):
                raise InputError(
                    f"the box has the edge {in_doubt[row]!r}, where '.' could mark decimals or thousands. "
                    "Write it with no thousands separator, or with a fourth decimal."
                )
            clamp_box(box, size)
        except InputError as error:
            raise table.error(row, str(error)) from error
    return Photos(tuple(images), tuple(classes), boxes.copy(), _wrap_angles(angles))


def _may_be_thousands(table: Table) -> dict[int, str]:
    """By row, an edge such as 1.200, unless another edge shows that points mark decimals."""
    dotted = [
        (row, cell) for name in BOX_COLUMNS for row, cell in enumerate(table.columns.get(name, ())) if "." in cell
    ]
    return dict(dotted) if all(re.fullmatch(r"[1-9]\d?\.\d{3}", cell) for _, cell in dotted) else {}


def _check_box_columns(table: Table) -> None:
    missing = [name for name in BOX_COLUMNS if name not in table.columns]
    found = [name for name in table.header if column_key(name) in {*BOX_COLUMNS, *_OTHER_BOX_COLUMNS}]
    if missing and found:
        raise InputError(
            f"{table.path} has the column {found[0]!r} but no {', '.join(missing)}. "
            f"Give boxes as {','.join(BOX_COLUMNS)}, or remove their columns to use whole images."
        )


def _check_elevations(table: Table, elevations: np.ndarray) -> None:
    steep = np.flatnonzero(np.abs(elevations) > 90)
    if steep.size:
        raise table.error(
            steep[0],
            f"elevation is {elevations[steep[0]]:g}. Give degrees from -90 (from below) to 90 (from above).",
        )


def _wrap_azimuth(azimuth: np.ndarray) -> np.ndarray:
    # Twice, because a tiny negative angle first rounds to 360.
    return azimuth % 360 % 360


def _wrap_angles(angles: np.ndarray) -> np.ndarray:
    azimuth, elevation, tilt = angles.T
    return np.column_stack([_wrap_azimuth(azimuth), elevation, tilt - 360 * np.round(tilt / 360)])


def _read_release(release: Release, role: Role) -> Photos:
    annotations = release.annotations(role)
    if role != "test" and release.has_voc:
        # Both sources drew on Flickr, and one repeated photo should not bar the standard protocol.
        scored = [entry.image for entry in release.annotations("test")]
        copies = find_copies([entry.image for entry in annotations], scored)
        warn_skipped([image.name for image in copies], "are copies of VOC val images")
        annotations = [entry for entry in annotations if entry.image not in copies]

    rows = []
    skipped = defaultdict(list)
    orientation_of = cache(read_orientation)
    for entry in annotations:
        for labels in entry.objects():
            if role == "test" and not labels.is_easy:
                continue
            if not labels.has_viewpoint:
                skipped["have no viewpoint"].append(entry.label)
                continue
            orientation = orientation_of(entry.image)
            box = orientation.upright_box(labels.box)
            if labels.has_box and (box[:2] < orientation.upright_size).all() and (box[2:] > 0).all():
                angles = orientation.upright_angles(labels.angles_deg)
                rows.append((entry.image, entry.class_name, box, angles))
            else:
                skipped["have no usable box"].append(entry.label)
    for reason, names in skipped.items():
        warn_skipped(names, reason)
    if not rows:
        raise InputError(
            f"{release.root} has no labelled objects for --{role}. Give a complete release or a photo table."
        )
    images, classes, boxes, views = zip(*rows, strict=True)
    return Photos(images, classes, np.array(boxes), _wrap_angles(np.array(views)))


def refuse_shared_images(test: Photos, other: Photos, option: str) -> None:
    """Refuse a file, or a byte-identical copy of it, that is both in --test and in `option`."""
    copies = find_copies(other.images, test.images)
    if copies:
        image, original = next(iter(copies.items()))
        example = image if image == original else f"{image}, which is the same image as {original}"
        raise InputError(
            f"{option} and --test share {len(copies)} image(s), such as {example}. "
            "Test photos are only scored: remove the shared images from one of the two."
        )


def names_and_sizes(paths: Iterable[Path]) -> list[tuple[str, int]]:
    """For a digest beside that of their content, which older runs and datasets do not hold."""
    return [(path.name, path.stat().st_size) for path in paths if path.exists()]


def contents_of(paths: Iterable[Path]) -> list[str]:
    """A digest of each distinct file's bytes."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(content_digest, dict.fromkeys(paths)))


def find_copies(images: Iterable[Path], originals: Iterable[Path]) -> dict[Path, Path]:
    """Those `images` that have the bytes of an original, each with it. Reads only files of equal size."""
    digest, by_size = cache(content_digest), defaultdict(list)
    for original in filter(Path.is_file, dict.fromkeys(originals)):
        by_size[original.stat().st_size].append(original)
    copies: dict[Path, Path] = {}
    for image in filter(Path.is_file, dict.fromkeys(images)):
        for original in by_size.get(image.stat().st_size, ()):
            if digest(original) == digest(image):
                copies[image] = original
                break
    return copies
