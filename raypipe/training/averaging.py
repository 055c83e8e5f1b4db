"""A moving average of a model's weights, which is judged and kept in place of the latest ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from raypipe.training.settings import TrainingSettings
from raypipe.training.step import Tensors

UPDATES = 50  # within the span of the final average; more would only cost time


class WeightAverage:
    """The span grows with the run, so early weights fade at the same pace at every length. Batch norm is included."""

    def __init__(self, model: nn.Module, settings: TrainingSettings, saved: Tensors) -> None:
        trained = {name: p.detach() for name, p in model.named_parameters() if p.requires_grad}
        statistics = {name: b for name, b in model.named_buffers() if name.endswith(("running_mean", "running_var"))}
        self._share, self._live = settings.average, trained | statistics if settings.average else {}
        self._every = max(1, int(settings.average * settings.steps / UPDATES))
        self.tensors = {name: torch.empty_like(x).copy_(saved.get(name, x)) for name, x in self._live.items()}

    def update(self, steps_done: int) -> None:
        if self._live and steps_done % self._every == 0:
            weight = min(1, self._every / (self._share * steps_done))
            torch._foreach_lerp_(list(self.tensors.values()), list(self._live.values()), weight)

    @contextmanager
    def in_model(self) -> Iterator[None]:
        """Values are exchanged in place, because a CUDA graph holds the addresses."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    def _exchange(self) -> None:
        for name, live in self._live.items():
            held = live.clone()
            live.copy_(self.tensors[name])
            self.tensors[name].copy_(held)
