"""Keep, relabel or drop each image, from the evidence of predictions for it."""

import numpy as np

from raypipe.web.evidence import Evidence, check_labels

DROP = -1


def clean(
    evidence: Evidence, given: np.ndarray, class_count: int, threshold: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's int32 label, DROP to leave it out, and the float32 probability of its likeliest class."""
    check_labels(given, class_count)
    predicted, confidence = evidence["top_classes"][:, 0], evidence["top_probabilities"][:, 0]
    bar = threshold
    if bar is None:
        bar = float(np.quantile(confidence, 0.2))
    labels = np.where((predicted == given) | (confidence > bar), predicted, DROP)
    return labels.astype(np.int32), confidence.copy()
