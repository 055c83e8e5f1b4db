"""Keep, relabel or drop each image, from the evidence of predictions for it."""

import numpy as np

from raypipe.web.evidence import Evidence, check_labels, select
from raypipe.web.noise import BLOCK_ROWS, TINY, Causes, NoiseModel, find_anchors, unmixed_predictions

DROP = -1

# Noise is measured on anchors, the easiest images, but people mostly mislabel images that the model also finds hard,
# and the labels cannot reveal by how much. This one factor is empirical: it was chosen on CIFAR-10N at 0-40% noise.
MAX_DISPUTE_WEIGHT = 20.0
MAX_OUTSIDE = 0.3  # below a half, because a stray image harms more than one more true image helps
MIN_SKILL = 1 / 3
MIN_ANCHORS = 20


def clean(
    evidence: Evidence, given: np.ndarray, class_count: int, threshold: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's label (int32; DROP to leave the row out) and the confidence in it (float32).

    With a `threshold` this is relaxed bootstrapping as published: keep a label that equals the prediction, else take
    the prediction if its probability is above the threshold, else drop. Confidence is that probability.

    Without one, rows are decided by their posterior under a fitted `NoiseModel`, so predictions must come from models
    that were not trained on those rows. Confidence is the estimated probability that the returned label is right or,
    for a dropped row, that the given label is wrong. Labels that the model cannot judge, because it has not learned
    their class or anything at all, are kept, and their confidence is just the probability that it gave them.
    """
    if len(given) != len(evidence["entropy"]):
        raise ValueError(f"{len(given)} labels do not go with the evidence of {len(evidence['entropy'])} rows")
    check_labels(given, class_count)
    if threshold is not None:
        predicted, confidence = evidence["top_classes"][:, 0], evidence["top_probabilities"][:, 0]
        labels = np.where((predicted == given) | (confidence > threshold), predicted, DROP)
        return labels.astype(np.int32), confidence.copy()

    labels, confidence = given.astype(np.int32), evidence["given_probability"].copy()
    if class_count < 2 or len(given) == 0:
        return labels, confidence
    agrees = unmixed_predictions(evidence, class_count) == given
    judged = _learned_classes(agrees, given, class_count)[given]
    anchors = find_anchors(evidence, class_count, judged)
    if not _is_informative(select(evidence, anchors), given[anchors], class_count):
        return labels, confidence
    model = NoiseModel.fit(select(evidence, judged), given[judged], class_count, anchors[judged])
    weight = _dispute_weight(agrees[anchors], agrees[judged])
    needed = _needed_to_relabel(agrees[anchors], agrees[judged])
    for start in range(0, len(given), BLOCK_ROWS):
        rows = start + np.flatnonzero(judged[start : start + BLOCK_ROWS])
        block = select(evidence, rows)
        causes = model.causes(block, given[rows])
        labels[rows], confidence[rows] = _decide(
            causes, block["top_classes"], given[rows], agrees[rows], weight, needed
        )
    emptied = (np.bincount(given[labels == given], minlength=class_count) == 0)[given]
    labels[emptied], confidence[emptied] = given[emptied], evidence["given_probability"][emptied]
    return labels, confidence


def _decide(
    causes: Causes, top_classes: np.ndarray, given: np.ndarray, agrees: np.ndarray, dispute_weight: float, needed: float
) -> tuple[np.ndarray, np.ndarray]:
    wrong = causes.top.sum(axis=1) + causes.other + causes.outside
    weight = np.where(agrees, 1, dispute_weight)
    total = causes.given + weight * wrong
    right = causes.given / total
    keep = (agrees | (right > 0.5)) & (causes.outside < MAX_OUTSIDE * causes.total())
    rival = np.take_along_axis(top_classes, causes.top.argmax(axis=1)[:, None], axis=1)[:, 0]
    rival_right = weight * causes.top.max(axis=1) / total
    relabel = ~agrees & (rival_right > needed) & (causes.outside < MAX_OUTSIDE * wrong)
    return np.select([keep, relabel], [given, rival], DROP), np.select([keep, relabel], [right, rival_right], 1 - right)


def _dispute_weight(anchors_agree: np.ndarray, all_agree: np.ndarray) -> float:
    """How much to raise the odds against a label that the model disputes.

    On anchors, disputes are noise; elsewhere the model's own errors add to them. The more of all disputes the anchors
    account for, the more a dispute counts, and on clean labels it adds nothing.
    """
    due_to_noise = (~anchors_agree).mean() / max((~all_agree).mean(), TINY)
    return float(np.clip(MAX_DISPUTE_WEIGHT * due_to_noise, 1, MAX_DISPUTE_WEIGHT))


def _needed_to_relabel(anchors_agree: np.ndarray, all_agree: np.ndarray) -> float:
    """How likely a new label must be. A wrong one is the model's own error, which training would then entrench.

    A model that the labels confirm as often on all images as on its surest ones makes few errors of its own.
    """
    return float(np.interp(all_agree.mean() / max(anchors_agree.mean(), TINY), (0.8, 0.95), (0.8, 0.5)))


def _learned_classes(agrees: np.ndarray, given: np.ndarray, class_count: int) -> np.ndarray:
    """Mask the classes whose labels the model confirms at least MIN_SKILL times as often as it does overall."""
    confirmed = np.bincount(given[agrees], minlength=class_count)
    # One confirmation may be luck, so it does not count.
    return confirmed - 1 > MIN_SKILL * agrees.mean() * np.bincount(given, minlength=class_count)


def _is_informative(anchors: Evidence, given: np.ndarray, class_count: int) -> bool:
    """Whether the model's surest predictions can stand for the truth."""
    if len(given) < MIN_ANCHORS:
        return False
    predicted = anchors["top_classes"][:, 0]
    chance = np.bincount(predicted, minlength=class_count)[given].mean() / len(given)
    agreement = (predicted == given).mean()
    # Early in training the ranking is already above chance while the probabilities are still almost flat.
    claimed = anchors["top_probabilities"][:, 0].mean() - 1 / class_count
    return bool(agreement - chance > MIN_SKILL * (1 - chance) and claimed > MIN_SKILL * (agreement - chance))
