"""Viewpoint estimation as a task of the training loop, steered by SampleAhead."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from raypipe.pose import lens
from raypipe.pose.generator import ViewGenerator
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.metrics import score_views
from raypipe.pose.model import ViewpointModel, chance_correct, geometry_aware_loss
from raypipe.pose.photos import Photos
from raypipe.pose.predictor import Predictor
from raypipe.randomness import Stream, uniforms
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.policy import bucket_difficulty, draw_buckets, probe_set
from raypipe.sampleahead.sampler import Sampler, State
from raypipe.sampleahead.supply import OpenSupply, Pending
from raypipe.training.backbones import check_trainable
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.step import Tensors
from renderers.meshes.library import MeshLibrary

UNSEEN_VIEWS = 600


class PoseTask:
    def __init__(self, inputs: PoseInputs, group: Group, open_supply: OpenSupply) -> None:
        self._inputs, self._settings, self._group, self._open_supply = (
            inputs,
            inputs.settings,
            group,
            open_supply,
        )
        self._scene, self._classes = inputs.scene, inputs.scene.meshes.classes
        self._size = inputs.settings.backbone.size

    def start(self, sampler: State | None) -> None:
        steering = Sampler(self._scene.prior, self._settings.sampler, self._settings.seed, sampler)
        self._state = steering.state()
        self._supply = self._open_supply(partial(ViewGenerator, self._scene, self._size, self._inputs.real), steering)

    def sampler_state(self) -> State:
        return self._state

    def build_model(self, *, initialise: bool) -> ViewpointModel:
        return ViewpointModel(self._settings.backbone, self._settings.head, len(self._classes), initialise=initialise)

    def request(self, start: int, count: int) -> Pending:
        pending = self._supply.steered(start, count)
        dice = uniforms(self._settings.seed, Stream.LENS, start, count, lens.VALUES).astype(np.float32)
        return lambda: pending() | {"lens": dice}

    def loss(self, model: Any, batch: Tensors) -> torch.Tensor:
        images = lens.degrade(batch["images"], batch["lens"], self._settings.lens)
        return geometry_aware_loss(model(images, batch["classes"]), batch["angles_deg"]).sum(dim=1)

    def review(self, model: Any, end: RoundEnd) -> Review:
        difficulty = self._probe(model, end)
        self._state = self._supply.update(difficulty, end.consumed, end.requested)
        metrics = {"probe_difficulty": float(difficulty @ self._scene.prior)}
        if self._inputs.val is None:
            return Review(metrics)
        scores = self._score_photos(model, self._inputs.val)
        metrics |= {f"val_{name}": scores[name] for name in ("acc_pi_6", "median_error_deg")}
        return Review(metrics, scores["acc_pi_6"])

    def finish(self, model: Any) -> dict[str, Any]:
        named = {"val": self._inputs.val, "test": self._inputs.test}
        results = {name: self._score_photos(model, photos) for name, photos in named.items() if photos}
        if not self._settings.meshes:
            results["unseen_shapes"] = self._score_unseen_shapes(model)
        return results

    def _probe(self, model: ViewpointModel, end: RoundEnd) -> np.ndarray:
        """Each worker takes a share of the probe set, drawn afresh so that memory does not grow with it."""
        buckets = probe_set(len(self._scene.prior), self._settings.sampler.probes)
        shard = self._group.shard(len(buckets))
        step = end.micro_batch
        requests = (
            self._supply.fixed(Stream.PROBE, start, buckets[start : min(start + step, shard.stop)])
            for start in shard[::step]
        )
        correct = [
            chance_correct(model(batch["images"], batch["classes"]), batch["angles_deg"])
            for batch in end.prefetch(requests)
        ]
        mine = torch.cat(correct).cpu().numpy() if correct else np.empty(0, np.float32)
        return bucket_difficulty(self._group.gather(mine, len(buckets)).astype(float), len(self._scene.prior))

    def _predictor(self, model: ViewpointModel) -> Predictor:
        return Predictor(model, self._classes, self._size, self._settings.placement.precision)

    def _score_photos(self, model: ViewpointModel, photos: Photos) -> dict[str, Any]:
        mine = photos.take(np.array(self._group.shard(len(photos)), np.int64))
        predicted = self._predictor(model).predict(mine.images, mine.boxes, mine.classes)
        return score_views(photos.classes, photos.angles_deg, self._group.gather(predicted, len(photos)))

    def _score_unseen_shapes(self, model: ViewpointModel) -> dict[str, Any]:
        """Other variants of the built-in shapes. `chance` scores each view with another's prediction."""
        count = self._settings.shapes_per_class
        scene = replace(self._scene, meshes=MeshLibrary.built_in(count, first=count))
        draws = uniforms(self._settings.seed, Stream.TEST_BUCKETS, 0, UNSEEN_VIEWS, 1)[:, 0]
        buckets, shard = draw_buckets(scene.prior, draws), self._group.shard(UNSEEN_VIEWS)
        generator = ViewGenerator(scene, self._size, None, None)
        batch = generator.draw(Stream.TEST, shard.start, buckets[shard.start : shard.stop])
        mine = self._predictor(model).predict_crops(batch["images"], batch["classes"])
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


def check_model(inputs: PoseInputs, workers: int) -> None:
    """Fetch the starting weights and try the model, so that what is wrong with it is known before training."""
    settings = inputs.settings
    model = ViewpointModel(settings.backbone, settings.head, 1, initialise=True)
    check_trainable(model.backbone, settings.backbone, settings.placement.per_pass(settings.training.batch, workers))


def train_worker(inputs: PoseInputs, run: RunFolder, group: Group, open_supply: OpenSupply) -> dict[str, Any]:
    """One worker's part in a pose run. Returns the final scores."""
    settings = inputs.settings
    task = PoseTask(inputs, group, open_supply)
    return Trainer(task, settings.training, settings.placement, run, group, settings.seed).fit()
