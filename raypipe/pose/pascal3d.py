"""The PASCAL3D+ release folder: its image lists, and the objects in its MATLAB annotation files."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from renderers.errors import InputError

Role = Literal["real", "target", "val", "test"]

VOC = Path("PASCAL/VOCdevkit/VOC2012")
VAL_ONE_IN = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledObject:
    """One annotated object. Its labels refer to the stored pixels, whatever the image's EXIF tag says."""

    box: np.ndarray  # (4,) 0-based pixel edges; NaN if the file has none
    angles_deg: np.ndarray  # (3,) fine, or coarse where there is no fine fit; NaN if there is neither
    truncated: bool
    occluded: bool
    difficult: bool

    @property
    def has_viewpoint(self) -> bool:
        """Three zeros are the annotation tool's blank."""
        return bool(np.isfinite(self.angles_deg).all() and self.angles_deg.any())

    @property
    def has_box(self) -> bool:
        """False for a missing or inverted box, and for one whose first and last pixels coincide."""
        return bool((self.box[2:] - self.box[:2] > 1).all())

    @property
    def is_easy(self) -> bool:
        return not (self.truncated or self.occluded or self.difficult)


@dataclass(frozen=True)
class Annotation:
    """One class's annotation file for one image."""

    class_name: str
    path: Path
    image: Path

    @property
    def label(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def objects(self) -> list[LabelledObject]:
        return read_objects(self.path, self.class_name)


class Release:
    """A release folder, given as itself or as the folder that it was unpacked into."""

    def __init__(self, folder: Path) -> None:
        for root in [folder, *sorted(folder.glob("PASCAL3D*"))]:
            self.root = root.resolve()
            if self.has_voc or self._classes("imagenet"):
                return
        raise InputError(
            f"{folder} is not a PASCAL3D+ release: it has no Annotations/<class>_pascal folders. "
            "Give the release folder, or a CSV file of image,class,azimuth,elevation,tilt."
        )

    @property
    def has_voc(self) -> bool:
        """False for a copy that holds only the ImageNet part."""
        return bool(self._classes("pascal"))

    def voc_ids(self, split: str) -> list[str]:
        """All images of VOC2012 `train` or `val`, in the list's order."""
        return read_ids(self.root / VOC / "ImageSets" / "Main" / f"{split}.txt")

    def annotations(self, role: Role) -> list[Annotation]:
        """VOC val for `test`, a fixed part of VOC train for `val`, and else all other training data."""
        if role == "test":
            return self._voc("val")
        train = self._voc("train") if self.has_voc else []
        if role == "val":
            return [entry for entry in train if _held_out(entry.path.stem)]
        return [entry for entry in train if not _held_out(entry.path.stem)] + list(self._imagenet())

    def _classes(self, source: str) -> list[str]:
        folders = sorted((self.root / "Annotations").glob(f"*_{source}/"))
        return [folder.name.removesuffix(f"_{source}") for folder in folders]

    def _voc(self, split: str) -> list[Annotation]:
        ids = set(self.voc_ids(split))
        found = []
        # Every class folder has its own copy of an image. Using one lets it be decoded once.
        images: dict[str, Path] = {}
        for name in self._classes("pascal"):
            files = self._files(f"{name}_pascal")
            class_list = self.root / VOC / "ImageSets" / "Main" / f"{name}_{split}.txt"
            if class_list.is_file():
                present = [fields[0] for fields in _read_list(class_list) if fields[1:] == ["1"]]
                warn_skipped([key for key in present if key not in files], f"in {class_list} have no .mat")
            for image_id in sorted(ids & files.keys()):
                if image_id not in images:
                    images[image_id] = self._image(f"{name}_pascal", image_id, ".jpg")
                found.append(Annotation(name, files[image_id], images[image_id]))
        return found

    def _imagenet(self) -> Iterator[Annotation]:
        for name in self._classes("imagenet"):
            folder = f"{name}_imagenet"
            files = self._files(folder)
            lists = [self.root / "Image_sets" / f"{folder}_{split}.txt" for split in ("train", "val")]
            ids = {image_id for path in lists for image_id in read_ids(path)}
            warn_skipped(sorted(ids - files.keys()), f"in the {folder} lists have no .mat")
            for image_id in sorted(ids & files.keys()):
                yield Annotation(name, files[image_id], self._image(folder, image_id, ".JPEG"))

    def _files(self, folder: str) -> dict[str, Path]:
        return {path.stem: path for path in (self.root / "Annotations" / folder).glob("*.mat")}

    def _image(self, folder: str, image_id: str, suffix: str) -> Path:
        usual = self.root / "Images" / folder / f"{image_id}{suffix}"
        if usual.is_file():
            return usual
        in_voc = self.root / VOC / "JPEGImages" / usual.name
        return in_voc if in_voc.is_file() else usual


def _held_out(image_id: str) -> bool:
    """Depends on the id alone, so that no seed, class or partial copy moves an image across."""
    return zlib.crc32(image_id.encode()) % VAL_ONE_IN == 0


def warn_skipped(names: Sequence[str], reason: str) -> None:
    """Count the entries of a release that are left out, and name the first few."""
    if names:
        shown = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        log.warning("Skipped %d PASCAL3D+ entries that %s: %s", len(names), reason, shown)


def read_ids(path: Path) -> list[str]:
    """The image ids in a list that has one on each line."""
    return [fields[0] for fields in _read_list(path)]


def _read_list(path: Path) -> list[list[str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}: the image list cannot be read ({error}). Restore it: UTF-8 text, one id a line."
        ) from error
    return [line.split() for line in text.splitlines() if line.strip()]


def read_mat(path: Path, *, simplify_cells: bool) -> dict[str, Any]:
    """The variables of a MATLAB file."""
    from scipy.io import loadmat

    try:
        return loadmat(path, simplify_cells=simplify_cells)
    except Exception as error:  # Damaged files raise anything from IndexError to zlib.error.
        raise InputError(
            f"{path}: cannot be read as a MATLAB file ({error}). Restore it, or save it with -v7."
        ) from error


def read_objects(path: Path, class_name: str) -> list[LabelledObject]:
    """The objects of one class. A file lists those of other classes too, which have their own files."""
    record = read_mat(path, simplify_cells=True).get("record")
    if not isinstance(record, dict) or "objects" not in record:
        raise InputError(f"{path} holds no record.objects, so it is no PASCAL3D+ annotation. Restore it.")
    entries = record["objects"]
    try:
        return [
            _labelled_object(entry)
            for entry in ([entries] if isinstance(entries, dict) else entries)
            if str(entry["class"]) == class_name
        ]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: an object is malformed ({error!r}). Restore the file.") from error


def _labelled_object(entry: dict[str, Any]) -> LabelledObject:
    # Whole numbers arrive as small unsigned integers, which would wrap below zero.
    corners = np.asarray(entry.get("bbox", ()), np.float64).ravel()
    return LabelledObject(
        box=corners - (1, 1, 0, 0) if corners.size == 4 else np.full(4, np.nan),
        angles_deg=_angles(entry.get("viewpoint")),
        truncated=_number(entry, "truncated") > 0,
        occluded=_number(entry, "occluded") > 0,
        difficult=_number(entry, "difficult") > 0,
    )


def _angles(viewpoint: object) -> np.ndarray:
    if not isinstance(viewpoint, dict):
        return np.full(3, np.nan)
    coarse = np.array([_number(viewpoint, "azimuth_coarse"), _number(viewpoint, "elevation_coarse"), 0.0])
    if _number(viewpoint, "distance") == 0:
        return coarse
    fine = np.array([_number(viewpoint, name) for name in ("azimuth", "elevation", "theta")])
    return np.where(np.isfinite(fine), fine, coarse)


def _number(struct: dict[str, Any], field: str) -> float:
    """NaN for a field that is absent or empty."""
    values = np.ravel(struct.get(field, ()))
    return float(values[0]) if values.size else math.nan
