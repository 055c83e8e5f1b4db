"""A problem with planted difficulty, small enough that a whole run takes a second.

An input is a noisy copy of a prototype, and its label is the prototype's. Most buckets have a few prototypes. A
hard one has many, which takes many samples to learn. In an unlearnable one, every input is new and its label random.
In an ambiguous one, half of the labels are off by one, so its error stops falling at a half.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import nn
from torch.nn import functional

from raypipe.randomness import Stream, uniforms
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import Event, read_events
from raypipe.sampleahead.policy import SamplerSettings
from raypipe.sampleahead.space import Space
from raypipe.sampleahead.supply import Batch, LocalSupply
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.settings import Placement, TrainingSettings
from raypipe.training.steered import SteeredTask
from raypipe.training.step import Tensors

GRID = (2, 16)
BUCKETS = GRID[0] * GRID[1]
FEATURES, HIDDEN, LABELS = 48, 192, 10
EASY_PROTOTYPES, HARD_PROTOTYPES = 4, 128
NOISE = 0.5
TESTS_PER_BUCKET = 128


@dataclass(frozen=True)
class Problem:
    hard: tuple[int, ...] = ()
    unlearnable: tuple[int, ...] = ()
    ambiguous: tuple[int, ...] = ()


class PlantedGenerator:
    def __init__(self, problem: Problem, seed: int) -> None:
        rng, self._seed = np.random.default_rng(seed), seed
        self._prototypes = rng.standard_normal((BUCKETS, HARD_PROTOTYPES, FEATURES))
        self._labels = rng.integers(LABELS, size=(BUCKETS, HARD_PROTOTYPES))
        self._counts = np.where(np.isin(range(BUCKETS), problem.hard), HARD_PROTOTYPES, EASY_PROTOTYPES)
        self.unlearnable = np.isin(range(BUCKETS), problem.unlearnable)
        self.ambiguous = np.isin(range(BUCKETS), problem.ambiguous)

    def draw(self, stream: Stream, start: int, buckets: np.ndarray, levels: np.ndarray) -> Batch:
        dice = uniforms(self._seed, stream, start, len(buckets), FEATURES + 2)
        which, noise = (dice[:, 0] * self._counts[buckets]).astype(np.int64), ndtri(dice[:, 2:])
        random = self.unlearnable[buckets]
        inputs = np.where(random[:, None], noise, self._prototypes[buckets, which] + NOISE * noise)
        labels = np.where(random, (dice[:, 0] * LABELS).astype(np.int64), self._labels[buckets, which])
        labels = (labels + (self.ambiguous[buckets] & (dice[:, 1] < 0.5))) % LABELS
        return {"inputs": inputs.astype(np.float32), "labels": labels}


class PlantedTask(SteeredTask):
    """Each round reports the test error over the buckets that can be learned, and each kind's share so far."""

    def __init__(self, problem: Problem, sampler: SamplerSettings, training: TrainingSettings, seed: int) -> None:
        generator = PlantedGenerator(problem, seed)
        space = Space(np.full(GRID, 1 / BUCKETS), chance=1 / LABELS, neighbours={1: "wrap"})
        group = Group(torch.device("cpu"))
        super().__init__(space, lambda _: generator, LocalSupply, group, sampler=sampler, training=training, seed=seed)
        buckets = np.flatnonzero(~generator.unlearnable & ~generator.ambiguous).repeat(TESTS_PER_BUCKET)
        tests = generator.draw(Stream.TEST, 0, buckets, np.empty(0))
        self._tests = {name: torch.from_numpy(array) for name, array in tests.items()}
        self._problem, self._allotted = problem, np.zeros(BUCKETS)

    def build_model(self, *, initialise: bool) -> nn.Module:
        layers = nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, LABELS)
        return nn.ModuleDict({"backbone": nn.Sequential(*layers)})

    def judge(self, model: Any, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        losses = functional.cross_entropy(model.backbone(batch["inputs"]), batch["labels"], reduction="none")
        return losses, torch.exp(-losses)

    def review(self, model: Any, end: RoundEnd) -> Review:
        self._allotted += self.probabilities.ravel()
        review, shares = super().review(model, end), self._allotted / self._allotted.sum()
        planted = {f"{name}_share": shares[list(buckets)].sum() for name, buckets in vars(self._problem).items()}
        return replace(review, metrics=review.metrics | planted | self.finish(model))

    def finish(self, model: Any) -> dict[str, Any]:
        wrong = model.backbone(self._tests["inputs"]).argmax(dim=1) != self._tests["labels"]
        return {"error": wrong.double().mean().item()}


def train(problem: Problem, sampler: SamplerSettings, seed: int, samples: int, folder: Path) -> list[Event]:
    """The events of a run's rounds. The rate is constant, so that each round stands for a run of its length."""
    training = TrainingSettings(samples=samples, batch=128, rounds=16, rate=3e-3, warm_up=0, schedule="steps", cuts=0)
    folder.mkdir()
    run, task = RunFolder(folder), PlantedTask(problem, sampler, training, seed)
    Trainer(task, training, Placement(precision="float32"), run, Group(torch.device("cpu")), seed).fit()
    return [event for event in read_events(run.metrics_file)[0] if event["event"] == "round"]


def samples_to_reach(rounds: list[Event], error: float) -> float:
    """Probes included, interpolated between rounds; infinite if the error is never reached."""
    cost, reached = 0, 1.0
    for event in rounds:
        before, cost, reached = (cost, reached), event["samples"] + event["probes"], event["error"]
        if reached <= error:
            return float(np.interp(error, (reached, before[1]), (cost, before[0])))
    return np.inf
