"""A task whose samples come from a generator that SampleAhead steers. docs/own-generator.md shows its use."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import nn

from raypipe.randomness import Stream
from raypipe.sampleahead import progress
from raypipe.sampleahead.policy import SamplerSettings, adapt, bucket_difficulty, entropy_bits, probe_set, steer
from raypipe.sampleahead.sampler import Sampler, State, Tables
from raypipe.sampleahead.space import LEVELS, Space
from raypipe.sampleahead.supply import OpenGenerator, OpenSupply, Pending
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd
from raypipe.training.record import ErrorRecord
from raypipe.training.settings import TrainingSettings
from raypipe.training.step import Tensors


class SteeredTask(ABC):
    """Subclasses give the model and judge its answers; this requests samples, finds difficulty and steers."""

    def __init__(
        self,
        space: Space,
        open_generator: OpenGenerator,
        open_supply: OpenSupply,
        group: Group,
        *,
        sampler: SamplerSettings,
        training: TrainingSettings,
        seed: int,
    ) -> None:
        self._space, self._open_generator, self._open_supply = space, open_generator, open_supply
        self._group, self._sampler, self._training, self._seed = group, sampler, training, seed
        self.factors = space.factors if sampler.policy == "adaptive" else ()
        self._even_levels = np.full((len(space.prior), len(self.factors), LEVELS), 1 / LEVELS)

    @abstractmethod
    def build_model(self, *, initialise: bool) -> nn.Module:
        """See `Task.build_model`."""

    @abstractmethod
    def judge(self, model: Any, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        """Each sample's loss and its Pr[correct]. It must not read values back from the device."""

    @abstractmethod
    def finish(self, model: Any) -> dict[str, Any]:
        """Score the run's model."""

    def judge_probes(self, model: Any, batch: Tensors) -> torch.Tensor:
        """Pr[correct] for the policy `published`."""
        return self.judge(model, batch)[1]

    @property
    def probabilities(self) -> np.ndarray:
        """The latest that were set, in the grid's shape."""
        return self._timeline["probabilities"][-1].reshape(self._space.prior.shape)

    def start(self, sampler: State | None) -> None:
        saved, policy = sampler or {}, self._sampler.policy
        first = {"probabilities": (self._space.uniform() if policy == "uniform" else self._space.prior).ravel()}
        timeline = Sampler(first | ({"levels": self._even_levels} if self.factors else {}), self._seed, sampler)
        self._timeline = timeline.state()
        self._supply = self._open_supply(self._open_generator, timeline)
        self._memory = {"difficulty": np.full(self._space.prior.size, np.nan)}
        self._memory |= {name: saved[name] for name in saved.keys() - {"record", *self._timeline}}
        self._record = None
        if policy != "published":
            self._record = ErrorRecord(self._training, len(self.factors), self._group, saved.get("record"))

    def sampler_state(self) -> State:
        return self._timeline | self._memory | ({"record": self._record.state()} if self._record else {})

    def request(self, start: int, count: int) -> Pending:
        pending = self._supply.steered(start, count)
        places = {"places": self._record.places(start, count)} if self._record else {}
        return lambda: pending() | places

    def loss(self, model: Any, batch: Tensors) -> torch.Tensor:
        losses, correct = self.judge(model, batch)
        if self._record:
            self._record.write(batch, 1 - correct.detach())
        return losses

    def review(self, model: Any, end: RoundEnd) -> Review:
        return self.steer(model, end, self._space.prior)

    def steer(self, model: Any, end: RoundEnd, prior: np.ndarray, need: np.ndarray | float = 1) -> Review:
        """Set the next probabilities. `adaptive` takes this round's `prior`, and scales difficulty by `need`."""
        settings, shape, probes = self._sampler, prior.shape, 0
        tables: Tables = {"probabilities": self.probabilities.ravel()}
        shown = {}
        if self._record is None:
            difficulty = self._probe(model, end)
            tables["probabilities"] = steer(self._space.prior.ravel(), difficulty, settings.alpha, settings.beta)
            rounds = sum(last * self._training.batch <= end.consumed for last in self._training.round_ends)
            probes = rounds * settings.probes * prior.size
        else:
            buckets, errors, levels = self._record.take()
            reading = self._read("probabilities", buckets[:, None], errors, prior, self._space.neighbours)
            difficulty, shown["learnable"] = reading.error.ravel(), reading.learnable
            if settings.policy == "adaptive":
                needed = reading._replace(learnable=reading.learnable * need)
                tables["probabilities"] = adapt(prior.ravel(), needed, settings.alpha, settings.beta)
            if self.factors:
                rows = (buckets // prior[0].size * len(self.factors))[:, None] + np.arange(len(self.factors))
                reading = self._read("levels", rows * LEVELS + levels, errors, self._even_levels, {})
                tables["levels"] = adapt(self._even_levels, reading, settings.alpha, settings.beta)
                shown |= {"factors": np.array(self.factors), "levels": tables["levels"]}
        self._timeline = self._supply.update(tables, end.consumed, end.requested)
        self._memory["difficulty"] = difficulty
        metrics = {
            "probe_difficulty": float(difficulty @ prior.ravel()),
            "probes": probes,
            "sampling_entropy": entropy_bits(tables["probabilities"]),
        }
        shown |= {"difficulty": difficulty.reshape(shape), "probabilities": self.probabilities, "prior": prior}
        return Review(metrics, steering=shown | self._space.labels)

    def _read(
        self, name: str, cells: np.ndarray, errors: np.ndarray, prior: np.ndarray, neighbours: dict[int, Any]
    ) -> progress.Reading:
        """`name` is a table's. `cells` has a row per sample, of the cells that its error counts towards."""
        earlier, later = (
            progress.tally(cells[half].ravel(), errors[half].repeat(cells.shape[1]), prior.shape)
            for half in (slice(len(errors) // 2), slice(len(errors) // 2, None))
        )
        past = self._memory.get(f"{name}/past", np.zeros_like(later))
        favour = (self._timeline[name][-1].reshape(prior.shape) + 1e-12) / (prior + 1e-12)
        effort = progress.MEMORY * self._memory.get(f"{name}/effort", favour) + (1 - progress.MEMORY) * favour
        reading = progress.read(past, earlier, later, neighbours, self._space.chance, effort)
        self._memory |= {f"{name}/past": reading.past, f"{name}/effort": effort}
        return reading

    def _probe(self, model: Any, end: RoundEnd) -> np.ndarray:
        """Each worker takes a share of the probe set, drawn afresh so that memory does not grow with it."""
        buckets = probe_set(self._space.prior.size, self._sampler.probes)
        shard, step = self._group.shard(len(buckets)), end.micro_batch
        requests = (
            self._supply.fixed(Stream.PROBE, start, buckets[start : min(start + step, shard.stop)])
            for start in shard[::step]
        )
        correct = [self.judge_probes(model, batch) for batch in end.prefetch(requests)]
        mine = torch.cat(correct).float().cpu().numpy() if correct else np.empty(0, np.float32)
        return bucket_difficulty(self._group.gather(mine, len(buckets)).astype(float), self._space.prior.size)
