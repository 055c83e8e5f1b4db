"""One classifier in one round, as a task of the training loop."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from raypipe.randomness import Stream, uniforms
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog
from raypipe.sampleahead.sampler import State
from raypipe.sampleahead.supply import Batch, Pending
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.settings import TrainingSettings, most_lanes
from raypipe.training.step import Tensors
from raypipe.web import augment
from raypipe.web.balance import Balance, Draws
from raypipe.web.crops import stored_side
from raypipe.web.inference import centre_views, predict_batches
from raypipe.web.inputs import WebInputs
from raypipe.web.lists import ImageList
from raypipe.web.model import Classifier
from raypipe.web.reading import LateLosses, Map, pictures_in, read_pictures
from raypipe.web.scores import score_classes, top_classes
from raypipe.web.stages import Round
from raypipe.web.survey import FIT, VAL, Survey


@dataclass(frozen=True)
class HeldOut:
    images: ImageList
    rows: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Stage:
    """One round's training."""

    inputs: WebInputs
    survey: Survey
    run: RunFolder
    number: int
    labels: np.ndarray  # after this round's cleaning; -1 for a drop

    def held_out(self) -> dict[str, HeldOut]:
        """`fit` is for the ensemble layer alone, and `val` for scores.

        Both keep their given labels: cleaned ones would echo the predictions that they are meant to check.
        """
        inputs, parts = self.inputs, {"fit": FIT, "val": VAL}
        rows = {name: np.flatnonzero(self.survey.parts == part) for name, part in parts.items()}
        held = {name: HeldOut(inputs.images, rows[name], inputs.images.labels[rows[name]]) for name in parts}
        if inputs.val:
            held["val"] = HeldOut(inputs.val, self.survey.val_rows, inputs.val.labels[self.survey.val_rows])
        return held

    def training_labels(self, model: int) -> np.ndarray:
        parts = self.survey.parts
        left_out = (parts == model) & self.inputs.settings.holds_out_folds(self.number)
        return np.where((parts < 0) | left_out, -1, self.labels)


class WebTask:
    def __init__(self, stage: Stage, model: int, group: Group, map_: Map) -> None:
        self._stage, self._index, self._group, self._map = stage, model, group, map_
        self._settings = settings = stage.inputs.settings
        self._labels, self._side = stage.training_labels(model), stored_side(settings.backbone.size)
        self._batches: Iterator[Batch] | None = None
        self._losses = LateLosses()
        self.member = Round.of(stage.run, stage.number).member(model)
        self.log = MetricsLog(stage.run.metrics_file, stage=f"round {stage.number}, model {model}")
        self.seed = int(np.random.SeedSequence([settings.seed, stage.number, model]).generate_state(1)[0])

        # An epoch is as many draws as there are training images, however many folds and cleaning leave out.
        batch, epochs = settings.training.batch, settings.epochs_in(stage.number)
        self._epoch_samples = math.ceil(np.count_nonzero(stage.survey.parts >= 0) / batch) * batch
        rate = settings.training.rate * (settings.tune_rate_factor if stage.number else 1)
        course = {"samples": epochs * self._epoch_samples, "rounds": epochs, "rate": rate}
        self.training = TrainingSettings.model_validate(settings.training.model_dump() | course)

    def start(self, sampler: State | None) -> None:
        """The plan is a function of the seed, so the position in it is all the state there is."""

    def sampler_state(self) -> State:
        return {}

    def build_model(self, *, initialise: bool) -> Classifier:
        first, classes = self._stage.number == 0, len(self._stage.inputs.images.classes)
        model = Classifier(self._settings.backbone, classes, initialise=initialise and first)
        if initialise and not first:
            earlier = Round.of(self._stage.run, self._stage.number - 1).member(self._index)
            model.load_state_dict(earlier.weights(self._settings.checkpoint))
        return model

    def request(self, start: int, count: int) -> Pending:
        """Requests come in order, so one stream of reads from the first on serves them all."""
        self._batches = batches = self._batches or self._read_from(start // self.training.batch)
        dice = uniforms(self.seed, Stream.AUGMENT, start, count, augment.VALUES).astype(np.float32)
        return lambda: next(batches) | {"dice": dice}

    def _read_from(self, step: int) -> Iterator[Batch]:
        batch, read = self.training.batch, partial(read_pictures, self._stage.inputs.images, self._side, "squash")
        balance, shard = Balance(self._labels, self._settings.balance), self._group.shard(batch)
        draws = Draws(balance, self.seed, self._epoch_samples, batch, shard, range(step, self.training.steps))
        for loaded in self._map(read, draws, len(shard)):
            labels = np.where(self._sound(loaded), self._labels[loaded["row"]], -1).astype(np.int64)
            yield pictures_in(loaded) | {"labels": labels}

    def _sound(self, loaded: Batch) -> np.ndarray:
        """An image that broke after the survey keeps its place in a batch, as a row that counts for nothing."""
        for problem in self._losses.note(loaded):
            self.log.add("skipped", problem=problem)
        return loaded["problem"] == ""

    def augmented(self, batch: Tensors) -> torch.Tensor:
        settings, pictures = self._settings, (batch["pixels"], batch["shapes"], batch["dice"])
        return augment.augment(*pictures, settings.backbone.size, settings.augment, settings.placement.compile)

    def loss(self, model: Any, batch: Tensors) -> torch.Tensor:
        return functional.cross_entropy(
            model(self.augmented(batch)), batch["labels"], reduction="none", ignore_index=-1
        )

    def review(self, model: Any, end: RoundEnd) -> Review:
        held = self._stage.held_out()
        predicted = {name: self._predict(model, part, end) for name, part in held.items()}
        scores = score_classes(self._stage.inputs.images.classes, held["val"].labels, top_classes(predicted["val"]))
        scores = {name: scores[name] for name in ("top1", "top5")}
        if self._group.rank == 0:
            self.member.keep(end.consumed // self._epoch_samples, scores, model.state_dict(), predicted)
        return Review({f"val_{name}": score for name, score in scores.items()})

    def _predict(self, model: Classifier, part: HeldOut, end: RoundEnd) -> np.ndarray:
        shard, classes = self._group.shard(len(part.rows)), model.head.out_features
        read, sound = partial(read_pictures, part.images, self._side, "centre"), [np.empty(0, bool)]

        def batches() -> Iterator[Batch]:
            for loaded in self._map(read, part.rows[shard.start : shard.stop], end.micro_batch):
                sound.append(self._sound(loaded))
                yield pictures_in(loaded)

        views = partial(centre_views, self._settings.backbone.size, 1, self._settings.placement.compile)
        predicted = predict_batches(model, views, batches(), math.ceil(len(shard) / end.micro_batch), end.prefetch)
        mine = np.concatenate([np.empty((0, classes), np.float32), *predicted])
        mine[~np.concatenate(sound)] = 1 / classes
        return self._group.gather(mine, len(part.rows))

    def finish(self, model: Any) -> dict[str, Any]:
        return {}


def train_models(stage: Stage, models: list[int], map_: Map, group: Group) -> None:
    """One worker's part in training these models, side by side as far as that leaves no worker idle."""
    while models:
        lanes = most_lanes(group.size, len(models))
        lane, own = group.split(lanes)
        together = len(models) - len(models) % lanes
        for model in models[lane:together:lanes]:
            _train_model(stage, model, map_, own)
        models = models[together:]


def _train_model(stage: Stage, model: int, map_: Map, group: Group) -> None:
    task = WebTask(stage, model, group, map_)
    member = task.member
    if member.results():
        return
    member.path.mkdir(parents=True, exist_ok=True)
    Trainer(task, task.training, stage.inputs.settings.placement, member, group, task.seed, task.log).fit()
    group.wait_for_all()
    if group.rank == 0:
        member.store_results({kind: member.scores(kind) for kind in ("top1", "top5")})
        shutil.rmtree(member.checkpoint_folder)  # the kept epochs are all that later stages need
        member.model_file.unlink()
