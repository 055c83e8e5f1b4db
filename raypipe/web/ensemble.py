"""The ensemble layer: p_c = sum over models i of w_ic * p_ic, with each class's weights summing to 1."""

from typing import TypeVar

import numpy as np
import scipy.optimize
import scipy.special
import torch

Array = TypeVar("Array", np.ndarray, torch.Tensor)

PRIOR_DEVIATION = 0.3  # of a weight's logit around the plain average
ITERATIONS = 40
TINY = 1e-12


def combine(probabilities: Array, weights: np.ndarray | torch.Tensor) -> Array:
    """(models, rows, classes) and (models, classes) to (rows, classes) that sum to 1, in float32 or better."""
    if isinstance(probabilities, torch.Tensor):
        factors = torch.as_tensor(weights, dtype=torch.float32, device=probabilities.device)
    else:
        factors = np.asarray(weights, np.float32)
    mixture = probabilities[0] * factors[0]
    for model in range(1, len(probabilities)):
        mixture += probabilities[model] * factors[model]
    return mixture / mixture.sum(-1)[:, None].clip(min=TINY)


def fit_ensemble(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The most probable weights, float32 (models, classes), given predictions (models, rows, classes).

    Rows with a negative label are left out, and a class with no rows gets the plain average. A fitted share of
    the labels is taken to be random: otherwise wrong labels would reward whichever model is least sure.
    """
    models, _, classes = probabilities.shape
    usable = labels >= 0
    if models == 1 or not usable.any():
        return np.full((models, classes), 1 / models, np.float32)
    if not usable.all():
        probabilities, labels = probabilities[:, usable], labels[usable]
    posterior = _Posterior(probabilities, labels)
    start = np.zeros(models * classes + models + 1)
    options = {"maxiter": ITERATIONS, "ftol": 1e-7}
    best = scipy.optimize.minimize(posterior.cost, start, jac=True, method="L-BFGS-B", options=options)
    return posterior.weights(best.x).astype(np.float32)


class _Posterior:
    """Its parameters are a logit per model and class, one per model that all classes share, and the noise's logit.

    The shared ones let classes with few rows each find a model that is better throughout.
    """

    def __init__(self, probabilities: np.ndarray, labels: np.ndarray) -> None:
        self._models, rows, self._classes = probabilities.shape
        self._probabilities = np.ascontiguousarray(probabilities, np.float32)
        self._labels = labels
        self._of_label = self._probabilities[:, np.arange(rows), labels].astype(np.float64)
        counts = np.bincount(labels, minlength=self._classes)
        self._seen = counts > 0
        self._precision = np.append(np.full(self._models * (self._classes + 1), PRIOR_DEVIATION**-2), 0.1)
        # Steps are scaled by a rough curvature, without which rare and common classes converge far apart.
        evidence = np.concatenate([np.tile(counts, self._models), np.full(self._models + 1, rows)])
        self._scale = (self._precision + 0.02 * evidence) ** -0.5

    def weights(self, parameters: np.ndarray) -> np.ndarray:
        own, shared = np.split((parameters * self._scale)[:-1], [self._models * self._classes])
        return scipy.special.softmax((own.reshape(self._models, -1) + shared[:, None]) * self._seen, axis=0)

    def cost(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior and its gradient."""
        logits, weights = parameters * self._scale, self.weights(parameters)
        noise = scipy.special.expit(logits[-1])
        total = (self._probabilities @ weights.astype(np.float32)[..., None]).sum(axis=(0, 2), dtype=float) + TINY
        predicted = (self._of_label * weights[:, self._labels]).sum(axis=0) / total
        likelihood = (1 - noise) * predicted + noise / self._classes + TINY

        pull = (1 - noise) / (likelihood * total)
        by_weight = (pull * predicted).astype(np.float32) @ self._probabilities
        by_weight = by_weight - [np.bincount(self._labels, pull * p, self._classes) for p in self._of_label]
        by_logit = weights * (by_weight - (weights * by_weight).sum(axis=0)) * self._seen
        by_noise = noise * (1 - noise) * ((predicted - 1 / self._classes) / likelihood).sum()
        gradient = np.concatenate([by_logit.ravel(), by_logit.sum(axis=1), [by_noise]]) + self._precision * logits
        return self._precision @ logits**2 / 2 - np.log(likelihood).sum(), gradient * self._scale
