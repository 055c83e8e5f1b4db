"""AP and AVP of detected boxes, by the protocol of PASCAL3D+ (Xiang et al. 2014) and Render for CNN."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.class_names import class_indices
from raypipe.pose.crops import clamp_box
from raypipe.pose.detection_files import read_class_detections, read_image_order
from raypipe.pose.metrics import azimuth_bin
from raypipe.pose.orientation import read_orientation
from raypipe.pose.pascal3d import Release
from raypipe.pose.photos import Photos, read_photos
from renderers.errors import InputError

AVP_BINS = (4, 8, 16, 24)
MIN_IOU = 0.5

Predict = Callable[[Sequence[Path], np.ndarray, Sequence[str]], np.ndarray]


@dataclass(frozen=True)
class _Target:
    """An object to be found, in the frame of the detector's boxes."""

    image: Path
    class_name: str
    box: np.ndarray
    azimuth_deg: float  # NaN without a viewpoint: the box can be hit, the view cannot


@dataclass(frozen=True)
class _Detection:
    box: np.ndarray
    score: float
    target: _Target | None  # None unless it is a box hit


def score_detections(photos: Path, detections: Path, classes: Sequence[str], predict: Predict) -> dict[str, Any]:
    """AP and AVP in %, over those of `classes` that the photos hold.

    `predict(images, boxes, class names)` returns angles (N, 3). It is called at most once, with
    the box hits alone, sorted by image: no other detection's view can change a score.
    """
    release = Release(photos) if photos.is_dir() else None
    if release:
        targets, scored_ids = _release_targets(release), release.voc_ids("val")
    else:
        targets = _table_targets(read_photos(photos, "test"), photos)
        scored_ids = [target.image.stem for target in targets]
    order = read_image_order(detections, scored_ids if release else None)
    scored = set(scored_ids)
    if unlisted := sorted(scored - set(order)):
        raise InputError(
            f"{len(unlisted)} image(s) of {photos}, such as {unlisted[0]}, are not in the image list of "
            f"{detections}. Give detections made on these photos; ids are file names without the suffix."
        )

    ranked, counts = {}, {}
    known = class_indices([target.class_name for target in targets], classes)
    for index, name in enumerate(classes):
        if members := [targets[row] for row in np.flatnonzero(known == index)]:
            found = read_class_detections(detections, name, order)
            ranked[name] = _rank({key: rows for key, rows in found.items() if key in scored}, members)
            counts[name] = len(members)
    if not ranked:
        raise InputError(f"{photos} has no object of the classes {', '.join(classes)}. Give photos of those classes.")

    views = _predict_hits(ranked, predict, stored_frame=release is not None)
    per_class = {name: _class_scores(ranked[name], views[name], counts[name]) for name in ranked}
    # A bottle has no azimuth to speak of, and published means leave it out.
    oriented = [name for name in per_class if name.casefold() != "bottle"] or list(per_class)
    return {
        "ap": float(np.mean([scores["ap"] for scores in per_class.values()])),
        "avp": {
            bins: float(np.mean([per_class[name]["avp"][bins] for name in oriented])) for bins in map(str, AVP_BINS)
        },
        "detection_per_class": per_class,
    }


def _release_targets(release: Release) -> list[_Target]:
    return [
        _Target(entry.image, entry.class_name, labels.box, labels.angles_deg[0])
        for entry in release.annotations("test")
        for labels in entry.objects()
        if not labels.difficult and np.isfinite(labels.box).all()
    ]


def _table_targets(photos: Photos, table: Path) -> list[_Target]:
    targets = []
    images: dict[str, Path] = {}
    for image, name, box, angles in zip(photos.images, photos.classes, photos.boxes, photos.angles_deg, strict=True):
        if not images.setdefault(image.stem, image).samefile(image):
            raise InputError(
                f"{table}: {images[image.stem]} and {image} share the id {image.stem!r}, by which "
                "detections are matched. Rename one."
            )
        edges = clamp_box(box, read_orientation(image).upright_size) if np.isnan(box).all() else box
        targets.append(_Target(image, name, edges, angles[0]))
    return targets


def _rank(found: Mapping[str, np.ndarray], targets: Sequence[_Target]) -> list[_Detection]:
    """One class's detections with the objects that they hit, by falling score."""
    in_image = defaultdict(list)
    for target in targets:
        in_image[target.image.stem].append(target)
    detections = []
    for image_id, rows in found.items():
        present = in_image[image_id]
        matches = match_boxes(rows[:, :4], np.array([target.box for target in present]))
        detections += [
            _Detection(row[:4], row[4], present[match] if match >= 0 else None)
            for row, match in zip(rows, matches, strict=True)
        ]
    return sorted(detections, key=lambda detection: -detection.score)


def match_boxes(detected: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The object that each detected box (n, 4) hits, or -1. Both are pixel edges.

    Boxes choose in the order given, not by score, and one whose best object is taken has no second choice.
    """
    matches = np.full(len(detected), -1)
    if not len(objects):
        return matches
    first, second = detected[:, None], objects[None]
    overlap = _area(np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:]))
    union = _area(first[..., :2], first[..., 2:]) + _area(second[..., :2], second[..., 2:]) - overlap
    iou = overlap / np.maximum(union, np.finfo(np.float64).tiny)
    for row, best in enumerate(iou.argmax(axis=1)):
        if iou[row, best] >= MIN_IOU and best not in matches:
            matches[row] = best
    return matches


def _area(top_left: np.ndarray, bottom_right: np.ndarray) -> np.ndarray:
    return np.maximum(bottom_right - top_left, 0).prod(axis=-1)


def _predict_hits(
    ranked: Mapping[str, Sequence[_Detection]], predict: Predict, *, stored_frame: bool
) -> dict[str, np.ndarray]:
    """Per class, the true and predicted azimuth (detections, 2); NaN for a box miss.

    With `stored_frame`, boxes and labels refer to stored pixels, whereas `predict` sees upright pictures.
    """
    views = {name: np.full((len(detections), 2), np.nan) for name, detections in ranked.items()}
    hits = [
        (detection.target, detection.box, name, rank)
        for name, detections in ranked.items()
        for rank, detection in enumerate(detections)
        if detection.target
    ]
    if not hits:
        return views
    targets, boxes, names, ranks = zip(*sorted(hits, key=lambda hit: hit[0].image), strict=True)
    images = [target.image for target in targets]
    upright, sign = np.array(boxes), np.ones(len(hits))
    if stored_frame:
        for row, orientation in enumerate(map(cache(read_orientation), images)):
            upright[row] = orientation.upright_box(boxes[row])
            sign[row] = -1 if orientation.mirrored else 1
    azimuths = sign * np.asarray(predict(images, upright, names))[:, 0]
    for target, name, rank, azimuth in zip(targets, names, ranks, azimuths, strict=True):
        views[name][rank] = target.azimuth_deg, azimuth
    return views


def _class_scores(ranked: Sequence[_Detection], azimuths: np.ndarray, objects: int) -> dict[str, Any]:
    box_hits = np.array([detection.target is not None for detection in ranked], bool)
    avp = {}
    for bins in AVP_BINS:
        true_bin, predicted_bin = azimuth_bin(azimuths, bins).T
        view_hits = (true_bin >= 0) & (true_bin == predicted_bin)
        avp[str(bins)] = 100 * average_precision(box_hits, view_hits, objects)
    return {"ap": 100 * average_precision(box_hits, box_hits, objects), "avp": avp}


def average_precision(box_hits: np.ndarray, correct: np.ndarray, objects: int) -> float:
    """The area (0 to 1) under the running share of `correct` among ranked detections, against box recall.

    `correct` is the box hits for AP and the view hits for AVP. The benchmark keeps box recall for both.
    """
    share = np.cumsum(correct) / np.arange(1, len(correct) + 1)
    best_from_here = np.maximum.accumulate(share[::-1])[::-1]
    return float(best_from_here[box_hits].sum() / objects)
