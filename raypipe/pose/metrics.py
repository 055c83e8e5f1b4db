"""Viewpoint scores on given boxes: Acc(pi/6), MedErr and azimuth accuracy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raypipe.pose.symmetry import nearest_equivalent
from renderers.camera import rotation
from renderers.meshes.axes import Symmetry

ACCURATE_BELOW_DEG = 30.0
# Render for CNN's script takes the spectral norm of the matrix logarithm for the Frobenius norm.
RENDER_FOR_CNN_DIVISOR = np.sqrt(2)


def rotation_error_deg(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The angle (N,) of the rotation between two sets of (azimuth, elevation, tilt) rows (N, 3)."""
    first, second = (rotation(*np.moveaxis(np.asarray(angles, np.float64), -1, 0)) for angles in (a, b))
    trace = (first * second).sum(axis=(-2, -1))
    # Whole-degree labels often differ by exactly 30, and rounding noise must not decide those.
    return np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))).round(5)


def azimuth_bin(azimuth: ArrayLike, bins: int) -> np.ndarray:
    """Zero-based bins of equal width, the first centred on 0; -1 for NaN.

    As in the benchmark's code, the edge between the last bin and the first belongs to the last.
    """
    shifted = (np.asarray(azimuth, np.float64) + 180 / bins) % 360
    index = np.where(shifted == 0, bins - 1, np.minimum(np.floor(shifted * bins / 360), bins - 1))
    return np.nan_to_num(index, nan=-1).astype(np.int64)


def judge_views(
    classes: np.ndarray, truth: np.ndarray, predicted: np.ndarray, symmetries: Mapping[str, Symmetry]
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's rotation error in degrees, and whether its azimuth is in the right one of 24 bins."""
    predicted = np.array(predicted, np.float64)
    for name, symmetry in symmetries.items():
        if (symmetry.turns > 1 or symmetry.flips) and (rows := classes == name).any():
            predicted[rows] = nearest_equivalent(predicted[rows], truth[rows], symmetry)
    return rotation_error_deg(truth, predicted), azimuth_bin(truth[:, 0], 24) == azimuth_bin(predicted[:, 0], 24)


def score_views(
    classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray, symmetries: Mapping[str, Symmetry] | None = None
) -> dict[str, Any]:
    """JSON-ready scores of predicted angles (N, 3). Those outside `pooled` are means over classes."""
    if not len(classes) or not np.shape(truth) == np.shape(predicted) == (len(classes), 3):
        raise ValueError(f"cannot score {len(classes)} objects with angles {np.shape(truth)} and {np.shape(predicted)}")
    names = np.asarray(classes)
    members = {str(name): names == name for name in np.unique(names)}
    errors, same_bin = judge_views(names, truth, predicted, symmetries or {})
    per_class = {
        name: {
            "count": int(rows.sum()),
            **_error_scores(errors[rows]),
            "azimuth_acc_24": float(same_bin[rows].mean()),
        }
        for name, rows in members.items()
    }
    rescaled = [_error_scores(errors[rows] / RENDER_FOR_CNN_DIVISOR) for rows in members.values()]
    return {
        **_class_means(list(per_class.values()), "acc_pi_6", "median_error_deg", "azimuth_acc_24"),
        "pooled": _error_scores(errors),
        "render_for_cnn_scale": _class_means(rescaled, "acc_pi_6", "median_error_deg"),
        "count": len(classes),
        "per_class": per_class,
    }


def _error_scores(errors_deg: np.ndarray) -> dict[str, float]:
    return {
        "acc_pi_6": float(np.mean(errors_deg < ACCURATE_BELOW_DEG)),
        "median_error_deg": float(np.median(errors_deg)),
    }


def _class_means(scores: Sequence[dict[str, float]], *keys: str) -> dict[str, float]:
    return {key: float(np.mean([score[key] for score in scores])) for key in keys}
