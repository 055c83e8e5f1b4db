"""The views that a run should be good at: from a view prior, target photos or the built-in prior."""

from functools import cached_property

import numpy as np
import torch

from raypipe.pose import target
from raypipe.pose.angles import chance_correct, upright_labels
from raypipe.pose.bin_priors import bucket_likelihood
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.model import ViewpointModel
from raypipe.pose.shared_photos import SharedPhotos
from raypipe.training.group import Group

MOST_PROBED = 2048  # target photos that the model is shown each round


class Aim:
    """Its priors are (classes, azimuths, elevations) and sum to 1, with equal shares for the classes."""

    def __init__(self, inputs: PoseInputs, group: Group) -> None:
        settings, self._inputs, self._group = inputs.settings, inputs, group
        self._grid, self._classes = settings.buckets, len(inputs.classes)
        self.prior = inputs.scene.prior.reshape(self._classes, *self._grid.even().shape)
        if settings.upright and settings.sampler.policy != "published":
            even = np.isclose(self.prior * self._classes, self._grid.even()).all(axis=(1, 2), keepdims=True)
            self.prior = np.where(even, target.upright(self._grid, settings.upright) / self._classes, self.prior)
        self._guess = self.prior * self._classes
        if photos := inputs.target:
            labelled = photos.take(~np.isnan(photos.angles_deg[:, 0]))
            self._counts = self._count(labelled.class_indices(inputs.classes), labelled.angles_deg)
            self.prior = target.estimate_prior(self._grid, self._counts, self._guess) / self._classes

    def _count(self, classes: np.ndarray, angles_deg: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
        """Where only upright views are drawn, an upside-down photo of a flipping class counts as its upright twin."""
        if not self._inputs.settings.views.any_tilt:
            flips = np.array([symmetry.flips for symmetry in self._inputs.symmetries])[classes]
            angles_deg = upright_labels(torch.tensor(angles_deg), torch.tensor(flips)).numpy()
        return self._grid.count(self._classes, classes, angles_deg, weights)

    @cached_property
    def _probed(self) -> SharedPhotos:
        photos = self._inputs.target
        assert photos
        rows = np.linspace(0, len(photos), min(len(photos), MOST_PROBED), endpoint=False).astype(np.int64)
        return SharedPhotos(photos.take(rows), self._inputs.classes, self._inputs.settings.backbone.size, self._group)

    def review(self, model: ViewpointModel, to_uniform: torch.Tensor) -> tuple[np.ndarray, np.ndarray | float]:
        """The prior as the model now sees it, and each bucket's need for samples by the failures on photos.

        Adding `to_uniform` (classes, heads, 360) to the model's logits takes out the prior that it has learned.
        """
        if not self._inputs.target:
            return self.prior, 1
        probed, grid, power = self._probed, self._grid, self._inputs.settings.target_failures
        evidence = torch.from_numpy(probed.apply(model.evidence)).to(to_uniform.device)
        classes, angles = probed.classes, probed.photos.angles_deg
        labelled, prior, need = ~np.isnan(angles[:, 0]), self.prior, np.ones(1)
        if not labelled.all():
            mass = (evidence + to_uniform[classes])[:, :2].softmax(dim=2).double().cpu().numpy()
            likelihood = bucket_likelihood(grid, mass[~labelled])
            prior = target.infer_prior(grid, self._counts, self._guess, classes[~labelled], likelihood) / self._classes
        labelled &= [image not in self._inputs.memorised for image in probed.photos.images]
        if labelled.any():
            classes, angles, known = classes[labelled], angles[labelled], model.known
            truth = upright_labels(evidence.new_tensor(angles), known.flips[classes])
            correct = chance_correct(evidence[labelled] + known.log_prior[classes], truth, known.turns[classes])
            counts, failures = (self._count(classes, angles, x) for x in (1, 1 - correct.cpu().numpy()))
            need = target.relative_failure(grid, counts, failures) ** power
        return prior, need
