"""A model of how the labels went wrong, estimated from predictions and the noisy labels alone.

An image with prediction p shows none of the classes with probability o(p), and then its label is drawn at random.
Otherwise it shows class z with probability proportional to p_z ** sharpness, and is labelled y with probability
T[z, y]. The three parts are estimated one after another. Maximising their joint likelihood would not do: a model
that was trained on the noisy labels explains them best with no noise at all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, minimize_scalar

from raypipe.web.evidence import TOP, Evidence, select

ANCHOR_SHARE = 0.25
PRIOR_ROWS = 10  # a class's own statistics count for as much as those of all classes once it has this many rows
SAMPLE_ROWS = 50_000
BLOCK_ROWS = 1 << 15
TINY = 1e-12


class Causes(NamedTuple):
    """The probability of each row's given label, split by what the image shows."""

    given: np.ndarray  # (rows,): the class it is labelled as
    top: np.ndarray  # (rows, TOP): each of the likeliest classes; 0 for the given one
    other: np.ndarray  # (rows,): any other class
    outside: np.ndarray  # (rows,): none of the classes

    def total(self) -> np.ndarray:
        return self.given + self.top.sum(axis=1) + self.other + self.outside


@dataclass
class NoiseModel:
    transitions: np.ndarray  # (classes, classes): T
    inflow: np.ndarray  # (classes,): the mean of T[z, y] over z other than y
    label_shares: np.ndarray  # (classes,)
    entropy_edges: np.ndarray  # (bins - 1,)
    outside_shares: np.ndarray  # (bins,): o, by the prediction's entropy
    sharpness: float = 1.0

    @classmethod
    def fit(cls, evidence: Evidence, given: np.ndarray, class_count: int, anchors: np.ndarray) -> "NoiseModel":
        """Estimate the model, taking the prediction for the truth on the rows in the mask `anchors`."""
        counts = np.bincount(given, minlength=class_count) + 1
        shares = counts / counts.sum()
        transitions = _transitions(evidence["top_classes"][anchors, 0], given[anchors], shares)
        inflow = (shares.astype(np.float32) @ transitions - shares * transitions.diagonal()) / (1 - shares)
        model = cls(transitions, np.maximum(inflow, TINY), shares, *_outside_shares(evidence, class_count, anchors))
        rows = _sample(len(given))
        sample, labels = select(evidence, rows), given[rows]

        def loss(log_sharpness: float) -> float:
            model.sharpness = float(np.exp(log_sharpness))
            return -np.log(model.causes(sample, labels).total()).sum()

        model.sharpness = float(np.exp(minimize_scalar(loss, bounds=(-2.5, 2.5), options={"xatol": 0.02}).x))
        return model

    def causes(self, evidence: Evidence, given: np.ndarray) -> Causes:
        classes, top = evidence["top_classes"], evidence["top_probabilities"].astype(np.float64)
        is_given = classes == given[:, None]
        own = evidence["given_probability"].astype(np.float64)
        top[is_given] = 0
        # The classes that the evidence does not list stand in as equally likely ones, as many as its entropy implies.
        rest = np.maximum(1 - top.sum(axis=1) - own, TINY)
        rest_entropy = evidence["entropy"] + (top * np.log(top + TINY)).sum(axis=1) + own * np.log(own + TINY)
        rest_count = np.exp(np.clip(rest_entropy / rest + np.log(rest), 0, np.log(len(self.inflow))))
        own, top = (own + TINY) ** self.sharpness, top**self.sharpness
        rest = rest_count * (rest / rest_count) ** self.sharpness
        outside = self.outside_shares[np.searchsorted(self.entropy_edges, evidence["entropy"])]
        scale = (1 - outside) / (own + top.sum(axis=1) + rest)
        return Causes(
            given=scale * own * self.transitions[given, given],
            top=scale[:, None] * top * self.transitions[classes, given[:, None]],
            other=scale * rest * self.inflow[given],
            outside=outside * self.label_shares[given],
        )


def find_anchors(evidence: Evidence, class_count: int, usable: np.ndarray) -> np.ndarray:
    """Mask the ANCHOR_SHARE of each predicted class's `usable` rows that lead their runner-up by most."""
    levels = 128
    top, predicted = evidence["top_probabilities"], evidence["top_classes"][:, 0]
    doubt = top[:, 1] / (top[:, 0] + TINY)
    level = np.searchsorted(_edges(doubt, levels), doubt)
    counts = np.bincount((predicted * levels + level)[usable], minlength=class_count * levels)
    below = counts.reshape(class_count, levels).cumsum(axis=1)
    last_level = (below >= ANCHOR_SHARE * below[:, -1:]).argmax(axis=1)
    return usable & (level <= last_level[predicted])


def unmixed_predictions(evidence: Evidence, class_count: int) -> np.ndarray:
    """Each row's likeliest class, after taking away what the model habitually gives one class on seeing another.

    A model that was trained on noisy labels predicts them, noise included: if many cats are labelled as dogs, then
    0.4 for cat and 0.45 for dog means a cat. Each prediction is read as a mixture of the classes' mean predictions.
    """
    classes, top = evidence["top_classes"], evidence["top_probabilities"]
    width = min(TOP, class_count)
    predicted = classes[:, 0].copy()
    for _ in range(3):
        means = np.zeros((class_count, class_count), np.float32)
        np.fill_diagonal(means, PRIOR_ROWS * top[:, 0].mean())
        for place in range(width):
            np.add.at(means.ravel(), predicted * np.int64(class_count) + classes[:, place], top[:, place])
        means /= (np.bincount(predicted, minlength=class_count) + PRIOR_ROWS)[:, None]
        for start in range(0, len(predicted), BLOCK_ROWS):
            span = slice(start, start + BLOCK_ROWS)
            listed = classes[span, :width].T
            weights = _mixture_weights(top[span, :width].T, means[listed[:, None], listed[None, :]])
            predicted[span] = np.take_along_axis(listed, weights.argmax(axis=0)[None], axis=0)[0]
    return predicted


def _mixture_weights(mixed: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Solve mixed[j] = sum_i weights[i] * parts[i, j] per row (the last axis); Gauss-Seidel needs no inverse."""
    weights = np.zeros(mixed.shape, np.float32)
    for _ in range(4):
        for place in range(len(mixed)):
            missing = mixed[place] - (weights * parts[:, place]).sum(axis=0)
            weights[place] = np.maximum(weights[place] + missing / parts[place, place], 0)
    return weights


def _transitions(true: np.ndarray, given: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    count, wrong = len(label_shares), true != given
    matrix = np.zeros((count, count), np.float32)
    np.add.at(matrix, (true[wrong], given[wrong]), np.float32(1))
    error = (wrong.sum() + 0.5) / (len(true) + 1)
    # With many classes most confusions are seen once or never. One count of each is spread over all labels.
    seen = matrix > 0
    matrix -= seen
    spread = (seen.sum(axis=1) + PRIOR_ROWS * error) / (1 - label_shares)
    matrix += np.outer(spread.astype(np.float32), label_shares.astype(np.float32))
    np.fill_diagonal(matrix, np.bincount(true[~wrong], minlength=count) + PRIOR_ROWS * (1 - error))
    matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix


def _outside_shares(evidence: Evidence, class_count: int, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of random labels by entropy, beyond their share among the anchors.

    A random label falls in the lower half of the model's ranking half of the time, and a hard image's true label
    hardly ever does. This is Storey's estimate of the share of null hypotheses, with ranks for p-values.
    """
    if class_count == 2:  # last place is also the runner-up's, so hard images and random labels look alike
        return np.zeros(0), np.zeros(1)
    first_low = min(max((class_count + 1) // 2, TOP), class_count - 1)
    low, chance = evidence["given_rank"] >= first_low, 1 - first_low / class_count
    edges = _edges(evidence["entropy"], int(np.clip(len(low) // 100, 4, 40)))
    bins = np.searchsorted(edges, evidence["entropy"])
    sizes = np.bincount(bins, minlength=len(edges) + 1) + TINY
    rates = isotonic_regression(np.bincount(bins[low], minlength=len(sizes)) / sizes, weights=sizes).x
    floor = low[anchors].mean()
    luck = 3 * np.sqrt(floor * (1 - floor) * (1 / sizes + 1 / anchors.sum()))  # large in a small set
    excess = np.maximum.accumulate(np.where(rates - floor > luck, rates - floor, 0))
    return edges, np.minimum(excess / max(chance - floor, TINY), 0.99)


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    return np.quantile(values[_sample(len(values))], np.arange(1, bins) / bins)


def _sample(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(count, min(count, SAMPLE_ROWS), replace=False)
