"""Viewpoint estimation as a task of the training loop, steered by SampleAhead."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from raypipe.pose import lens
from raypipe.pose.aim import Aim
from raypipe.pose.angles import BINS, CORRECT_WITHIN_DEG, chance_learned, geometry_aware_loss, upright_labels
from raypipe.pose.bin_priors import log_density, log_extent
from raypipe.pose.generator import ViewGenerator
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.metrics import judge_views, score_views
from raypipe.pose.model import ViewpointModel
from raypipe.pose.photos import Photos
from raypipe.pose.predictor import Predictor
from raypipe.pose.shared_photos import SharedPhotos
from raypipe.pose.unseen import UNSEEN_VIEWS, draw_unseen
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.sampler import State
from raypipe.sampleahead.space import Space
from raypipe.sampleahead.supply import Batch, OpenSupply, Pending
from raypipe.training.backbones import check_trainable
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.steered import SteeredTask
from raypipe.training.step import Tensors
from renderers.storage import atomic_write

LEAST_MIRRORED = 0.5  # the share of a class's samples whose mirror views have to be drawn too


class PoseTask(SteeredTask):
    """Under `adaptive`, the log of the sampling density is added to the logits in training (Menon et al., 2021).

    The network then learns what the image says and not how often a view is drawn, so that steering cannot bias
    its answers. The prior is added at prediction.
    """

    def __init__(self, inputs: PoseInputs, group: Group, open_supply: OpenSupply) -> None:
        settings, grid = inputs.settings, inputs.settings.buckets
        self._inputs, self._settings, self._aim = inputs, settings, Aim(inputs, group)
        self._scene, self._classes, self._size = inputs.scene, inputs.classes, settings.backbone.size
        self.predictions: dict[str, dict[str, np.ndarray]] = {}  # of the run's model, by set of photos
        self._adaptive = settings.sampler.policy == "adaptive"
        self._applies_prior = self._adaptive or settings.head.prior_at_prediction
        azimuths, elevations = grid.edges()
        space = Space(
            self._aim.prior,
            chance=(2 * CORRECT_WITHIN_DEG + 1) / BINS,
            even=np.stack([grid.even() / len(self._classes)] * len(self._classes)),
            neighbours={1: "wrap", 2: "reflect"},
            factors=settings.factors,
            labels={"classes": np.array(self._classes), "azimuth_edges": azimuths, "elevation_edges": elevations},
        )
        generator = partial(ViewGenerator, self._scene, self._size, inputs.real, factors=settings.factors)
        super().__init__(
            space,
            generator,
            open_supply,
            group,
            sampler=settings.sampler,
            training=settings.training,
            seed=settings.seed,
        )

    def start(self, sampler: State | None) -> None:
        super().start(sampler)
        self._sampled = self._log_density(self.probabilities)

    def build_model(self, *, initialise: bool) -> ViewpointModel:
        model = ViewpointModel(self._settings.backbone, self._settings.head, len(self._classes), initialise=initialise)
        model.known.declare(self._inputs.symmetries)
        # Learning what is the same in every image would push a pretrained backbone's features towards a constant.
        views, learned = self._settings.views, self._learned_prior().cpu()
        extent = log_extent(self._settings.buckets, None if views.any_tilt else views.tilt_deg, learned.shape[1])
        model.head.start_at(learned + torch.from_numpy(extent))
        self._set_prior(model, self._aim.prior)
        return model

    def request(self, start: int, count: int) -> Pending:
        pending = super().request(start, count)

        def with_lens() -> Batch:
            batch = pending()
            levels = dict(zip(self.factors, batch["levels"].T, strict=True))
            return batch | {"lens": lens.roll(self._seed, start, count, levels)}

        return with_lens

    def judge(self, model: ViewpointModel, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        classes, (angles, turns) = batch["classes"], _labels(model, batch)
        logits = model(lens.degrade(batch["images"], batch["lens"], self._settings.lens), classes)
        correct = chance_learned(logits.detach(), angles, turns)
        if self._adaptive:
            is_render = batch["buckets"][:, None, None] >= 0
            logits = logits + torch.where(is_render, self._sampled[classes], model.known.log_prior[classes])
        return geometry_aware_loss(logits, angles, turns).sum(dim=1), correct

    def judge_probes(self, model: ViewpointModel, batch: Tensors) -> torch.Tensor:
        return chance_learned(model(batch["images"], batch["classes"]), *_labels(model, batch))

    def review(self, model: Any, end: RoundEnd) -> Review:
        prior, need = self._aim.review(model, -self._learned_prior()) if self._applies_prior else (self._aim.prior, 1)
        review = self.steer(model, end, prior, need)
        self._sampled.copy_(self._log_density(self.probabilities))  # in place, for the CUDA graph
        self._set_prior(model, prior)
        if self._val is None:
            return review
        scores = self._score_photos(self._predict_photos(model, self._val))
        metrics = {f"val_{name}": scores[name] for name in ("acc_pi_6", "median_error_deg", "azimuth_acc_24")}
        return replace(review, metrics=review.metrics | metrics, score=scores["acc_pi_6"])

    def finish(self, model: Any) -> dict[str, Any]:
        named = {"val": self._val, "test": self._shared(self._inputs.test)}
        self.predictions = {name: self._predict_photos(model, photos) for name, photos in named.items() if photos}
        results = {name: self._score_photos(photos) for name, photos in self.predictions.items()}
        if not self._settings.meshes:
            results["unseen_shapes"] = self._score_unseen_shapes(model)
        return results

    def _log_density(self, probabilities: np.ndarray) -> torch.Tensor:
        densities = np.zeros((len(self._classes), 5 if self._settings.head.coupled else 3, BINS), np.float32)
        densities[:, :2] = log_density(
            self._settings.buckets, probabilities, self._inputs.symmetries, self._settings.views.any_tilt
        )
        return torch.from_numpy(densities).to(self._group.device)

    def _learned_prior(self) -> torch.Tensor:
        return self._sampled * (not self._adaptive)

    def _set_prior(self, model: ViewpointModel, prior: np.ndarray) -> None:
        if self._applies_prior:
            model.known.log_prior.copy_(self._log_density(prior) - self._learned_prior())
        # A model that has seen one side of an object knows nothing of its mirror image.
        drawn = self.probabilities
        both_ways = np.minimum(drawn, self._settings.buckets.mirrored(drawn)).sum(axis=(1, 2))
        valid = [symmetry.mirror for symmetry in self._inputs.symmetries]
        model.known.mirror.copy_(torch.from_numpy((both_ways >= LEAST_MIRRORED * drawn.sum(axis=(1, 2))) & valid))

    @cached_property
    def _val(self) -> SharedPhotos | None:
        return self._shared(self._inputs.val)

    def _shared(self, photos: Photos | None) -> SharedPhotos | None:
        return SharedPhotos(photos, self._classes, self._size, self._group) if photos else None

    def _predict_photos(self, model: ViewpointModel, shared: SharedPhotos) -> dict[str, np.ndarray]:
        photos, predicted = shared.photos, shared.apply(model.predict)[:, :3]
        symmetries = dict(zip(self._classes, self._inputs.symmetries, strict=True))
        errors, _ = judge_views(np.array(photos.classes), photos.angles_deg, predicted, symmetries)
        return {
            "images": np.array(photos.images, str),
            "classes": np.array(photos.classes),
            "boxes": photos.boxes,
            "true_deg": photos.angles_deg,
            "predicted_deg": predicted,
            "error_deg": errors,
        }

    def _score_photos(self, photos: dict[str, np.ndarray]) -> dict[str, Any]:
        symmetries = dict(zip(self._classes, self._inputs.symmetries, strict=True))
        return score_views(photos["classes"].tolist(), photos["true_deg"], photos["predicted_deg"], symmetries)

    def _score_unseen_shapes(self, model: ViewpointModel) -> dict[str, Any]:
        """Other variants of the built-in shapes. `chance` scores each view with another's prediction."""
        batch = draw_unseen(self._scene, self._size, "test", self._group.shard(UNSEEN_VIEWS))
        predictor = Predictor(model, self._classes, self._size, self._settings.placement.precision)
        mine = predictor.predict_crops(batch["images"], batch["classes"])
        predicted, truth, classes = (
            self._group.gather(rows, UNSEEN_VIEWS) for rows in (mine, batch["angles_deg"], batch["classes"])
        )
        by_class = np.argsort(classes, kind="stable")
        names, truth, predicted = (
            [self._classes[int(c)] for c in classes[by_class]],
            truth[by_class],
            predicted[by_class],
        )
        chance = score_views(names, truth, np.roll(predicted, 1, axis=0))["acc_pi_6"]
        return score_views(names, truth, predicted) | {"chance": chance}


def _labels(model: ViewpointModel, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    """The angles to learn, and the order of each object's symmetry."""
    classes = batch["classes"]
    return upright_labels(batch["angles_deg"], model.known.flips[classes]), model.known.turns[classes]


def check_model(inputs: PoseInputs, workers: int) -> None:
    """Fetch the starting weights and try the model, so that what is wrong with it is known before training."""
    settings = inputs.settings
    model = ViewpointModel(settings.backbone, settings.head, 1, initialise=True)
    check_trainable(model.backbone, settings.backbone, settings.placement.per_pass(settings.training.batch, workers))


def train_worker(inputs: PoseInputs, run: RunFolder, group: Group, open_supply: OpenSupply) -> dict[str, Any]:
    """One worker's part in a pose run. Returns the final scores."""
    settings = inputs.settings
    task = PoseTask(inputs, group, open_supply)
    results = Trainer(task, settings.training, settings.placement, run, group, settings.seed).fit()
    if group.rank == 0:
        for name, photos in task.predictions.items():
            with atomic_write(run.path / f"predictions-{name}.npz") as file:
                np.savez_compressed(file, **photos)  # type: ignore[arg-type]
    return results
