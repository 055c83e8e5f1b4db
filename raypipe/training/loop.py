"""The one training loop. A task supplies the model, the loss and the batches, and judges each round."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import Meter, MetricsLog
from raypipe.sampleahead.sampler import State
from raypipe.sampleahead.supply import AHEAD, Pending
from raypipe.training.averaging import WeightAverage
from raypipe.training.checkpoints import Checkpoint, CheckpointWriter, read_latest, read_tensors
from raypipe.training.group import Group
from raypipe.training.optimiser import Optimiser
from raypipe.training.precision import evaluating, place
from raypipe.training.prefetch import Prefetcher, copy_back
from raypipe.training.settings import Placement, TrainingSettings
from raypipe.training.step import Step, Tensors, compile_blocks
from renderers.errors import InputError
from renderers.storage import atomic_write

AGREE_EVERY = 16  # steps; asking the other workers makes each wait for its device


@dataclass(frozen=True)
class RoundEnd:
    consumed: int  # samples trained on
    requested: int  # samples asked for, which can no longer be steered
    micro_batch: int  # as many images as fit on the device at once
    prefetch: Prefetcher


@dataclass(frozen=True)
class Review:
    metrics: dict[str, float]
    score: float | None = None  # the round with the highest becomes the run's model; without, the last
    steering: dict[str, np.ndarray] | None = None  # kept in the run as steering/round-NNN.npz


class Task(Protocol):
    """Every worker has its own, and calls the same methods in the same order."""

    def start(self, sampler: State | None) -> None:
        """Get ready to supply batches, from a checkpoint's state if there is one."""

    def sampler_state(self) -> State: ...

    def build_model(self, *, initialise: bool) -> nn.Module:
        """A model with a `backbone`. Without `initialise`, its weights are about to be replaced."""

    def request(self, start: int, count: int) -> Pending: ...

    def loss(self, model: nn.Module, batch: Tensors) -> torch.Tensor:
        """A value per sample. It must not read values back from the device."""

    def review(self, model: nn.Module, end: RoundEnd) -> Review: ...

    def finish(self, model: nn.Module) -> dict[str, Any]:
        """Score the run's model."""


class Trainer:
    """One worker's share of a run, from its latest checkpoint to its end."""

    def __init__(
        self,
        task: Task,
        settings: TrainingSettings,
        placement: Placement,
        run: RunFolder,
        group: Group,
        seed: int,
        log: MetricsLog | None = None,
    ) -> None:
        self._task, self._settings, self._placement = task, settings, placement
        self._run, self._group, self._seed = run, group, seed
        self._log = (log or MetricsLog(run.metrics_file)) if group.rank == 0 else MetricsLog(None)
        self._writer = CheckpointWriter(run)

        saved = read_latest(run)
        self._done, self._best = (saved.step, saved.best_score) if saved else (0, None)
        self._log.add("start", samples=self._done * settings.batch, workers=group.size, device=group.device.type)
        task.start({name: tensor.numpy() for name, tensor in saved.sampler.items()} if saved else None)
        torch.manual_seed(seed)
        self._model = task.build_model(initialise=saved is None)
        place(self._model.train(), group.device, placement)
        self._optimiser = Optimiser(self._model, settings)
        if saved:
            self._model.load_state_dict(saved.model)
            self._optimiser.restore(saved.optimiser)
        group.follow_first(self._model.state_dict().values())
        self._average = WeightAverage(self._model, settings, saved.average if saved else {})
        if group.device.type == "cuda" and placement.compile:
            compile_blocks(self._model.get_submodule("backbone"))

    def fit(self) -> dict[str, Any]:
        """Returns what the task's `finish` does."""
        try:
            with closing(Prefetcher(self._group.device)) as prefetch:
                self._train(prefetch)
        finally:
            self._writer.wait()
        self._group.wait_for_all()
        self._model.load_state_dict(read_tensors(self._run.model_file))
        with evaluating(self._model, self._placement.precision):
            return self._task.finish(self._model)

    def _requests(self) -> Iterator[Pending]:
        batch = self._settings.batch
        shard = self._group.shard(batch)
        for step in range(self._done, self._settings.steps):
            yield self._task.request(step * batch + shard.start, len(shard))

    def _train(self, prefetch: Prefetcher) -> None:
        settings = self._settings
        if self._done == settings.steps:
            return
        round_ends = settings.round_ends
        step = Step(self._model, self._task.loss, self._group, self._placement, settings.batch)
        meter, saved_at = None, time.monotonic()
        unread: list[tuple[int, Callable[[], np.ndarray]]] = []
        waiting_since = time.monotonic()
        for shard in prefetch(self._requests()):
            if meter is None:
                step.prepare(shard)
                self._log.add("ready", seconds=time.monotonic() - waiting_since, micro_batch=step.micro_batch)
                meter = Meter(self._log, self._done * settings.batch, settings.steps * settings.batch)
            else:
                meter.waited(time.monotonic() - waiting_since)
            # Dropout then repeats itself after a resume. `torch.manual_seed` would take a millisecond.
            seed = np.random.SeedSequence([self._seed, self._done, self._group.rank]).generate_state(1)[0]
            (torch.cuda if self._group.device.type == "cuda" else torch.default_generator).manual_seed(int(seed))
            unread.append((self._done + 1, copy_back(step(shard))))
            self._optimiser.apply(self._done)
            self._done += 1
            self._average.update(self._done)
            due = self._done in round_ends or self._checkpoint_is_due(saved_at)
            # Reading this step's loss at once would leave a GPU idle until the next step is queued.
            while len(unread) > (self._group.device.type == "cuda" and not due):
                self._note_loss(meter, *unread.pop(0))
            self._writer.check()
            if due:
                self._check_weights()
            if self._done in round_ends:
                meter.flush()
                consumed, requested = self._done * settings.batch, (self._done + AHEAD) * settings.batch
                end = RoundEnd(consumed, requested, step.micro_batch, prefetch)
                self._end_round(end, sum(last <= self._done for last in round_ends), len(round_ends))
                saved_at = time.monotonic()
            elif due:
                self._save(publish=False)
                saved_at = time.monotonic()
            waiting_since = time.monotonic()
        assert meter
        meter.finish()

    def _note_loss(self, meter: Meter, step: int, wait: Callable[[], np.ndarray]) -> None:
        if not math.isfinite(loss := float(wait())):
            raise _diverged(f"The loss became {loss}", step)
        meter.trained(step * self._settings.batch, loss)

    def _check_weights(self) -> None:
        """A step with a finite loss can still spoil them. Other buffers may hold infinities, as masks do."""
        statistics = (x for name, x in self._model.named_buffers() if name.endswith(("running_mean", "running_var")))
        tensors = (*self._model.parameters(), *statistics, *self._optimiser.state().values())
        if not torch.stack([tensor.isfinite().all().to(self._group.device) for tensor in tensors]).all():
            raise _diverged("The weights became infinite or NaN", self._done)

    def _checkpoint_is_due(self, saved_at: float) -> bool:
        """All workers agree, because each may hold a part of the sampler's state."""
        if self._group.size > 1 and self._done % AGREE_EVERY:
            return False
        late = time.monotonic() - saved_at > 60 * self._placement.checkpoint_minutes
        return late if self._group.size == 1 else any(self._group.gather(np.array([float(late)]), self._group.size))

    def _end_round(self, end: RoundEnd, number: int, rounds: int) -> None:
        began = time.monotonic()
        # So that all workers judge the same model.
        self._group.follow_first([*self._model.buffers(), *self._average.tensors.values()])
        with self._average.in_model(), evaluating(self._model, self._placement.precision):
            review = self._task.review(self._model, end)
        if review.steering and self._group.rank == 0:
            (self._run.path / "steering").mkdir(exist_ok=True)
            with atomic_write(self._run.path / "steering" / f"round-{number:03d}.npz") as file:
                np.savez(file, **review.steering)  # type: ignore[arg-type]
        improved = review.score is None or self._best is None or review.score >= self._best
        if improved:
            self._best = review.score
        self._save(publish=improved)
        seconds = time.monotonic() - began
        self._log.add(
            "round",
            round=number,
            rounds=rounds,
            samples=end.consumed,
            seconds=seconds,
            **review.metrics,
        )

    def _save(self, *, publish: bool) -> None:
        sampler = {name: torch.tensor(array) for name, array in self._task.sampler_state().items()}
        if self._group.rank == 0:
            parts = self._model.state_dict(), self._optimiser.state(), sampler, self._average.tensors
            self._writer.save(Checkpoint(self._done, self._best, *parts), publish=publish)


def _diverged(what: str, step: int) -> InputError:
    return InputError(
        f"{what} at step {step:,}; earlier checkpoints are intact. Start a new run with a lower training.rate."
    )
