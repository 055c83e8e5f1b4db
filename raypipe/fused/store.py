"""Flat buffers that the layers share: a network's working copy of its parameters, and one pass's records."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from raypipe.fused.convolution import COPIES

LAG = 4  # pieces of work that the second stream may fall behind by, holding their tensors

# Streams come from a small pool in turn: a new one for each pass would soon be the one that stages batches.
_second_stream = cache(torch.cuda.Stream)


class Store:
    """It is filled anew for every pass, so that it cannot be stale however the parameters were changed."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
        self.channels = sum(conv.out_channels for conv in convs)
        self.weights = convs[0].weight.new_empty(sum(conv.weight.numel() for conv in convs), dtype=dtype)
        # Weight, bias, mean and variance. For inference the first two become scale and shift.
        self.norms = convs[0].weight.new_ones((4, self.channels))
        self.modules: list[Any] = []
        self._parameters: list[Tensor] = []
        self._copies: list[Tensor] = []
        self._lines: list[list[Tensor]] = [[], [], [], []]
        self._weights_end = self._norms_end = 0

    def add_weights(self, convs: Sequence[Any]) -> slice:
        start = self._weights_end
        for conv in convs:
            weight = conv.to(memory_format=torch.channels_last).weight
            self._parameters.append(weight)
            self._copies.append(self.weights.as_strided(weight.shape, weight.stride(), self._weights_end))
            self._weights_end += weight.numel()
        return slice(start, self._weights_end)

    def add_norms(self, modules: Sequence[Any]) -> slice:
        start = self._norms_end
        for module in modules:
            self.modules.append(module)
            for line, values in zip(self._lines, self.norms, strict=True):
                line.append(values[self._norms_end :][: module.num_features])
            self._norms_end += module.num_features
        return slice(start, self._norms_end)

    def fill(self, *, folded: bool) -> None:
        torch._foreach_copy_(self._copies, self._parameters)
        names = ("weight", "bias", "running_mean", "running_var")[: 4 if folded else 2]
        for line, name in zip(self._lines, names, strict=False):
            torch._foreach_copy_(line, [getattr(module, name) for module in self.modules])
        if folded:
            scale, shift, mean, variance = self.norms
            shift.addcmul_(mean, scale.mul_((variance + self.modules[0].eps).rsqrt_()), value=-1)

    def track(self) -> None:
        """Move the running statistics towards those of the pass."""
        running = [getattr(module, name) for name in ("running_mean", "running_var") for module in self.modules]
        torch._foreach_lerp_(running, self._lines[2] + self._lines[3], self.modules[0].momentum)
        torch._foreach_add_([module.num_batches_tracked for module in self.modules], 1)

    def gradients(self, tape: "Tape") -> dict[Tensor, Tensor]:
        found = dict(tape.of_biases)
        for parameter, copy in zip(self._parameters, self._copies, strict=True):
            found[parameter] = tape.of_weights.as_strided(copy.shape, copy.stride(), copy.storage_offset())
        sizes = [module.num_features for module in self.modules]
        for name, line in zip(("weight", "bias"), tape.of_norms[:, : self._norms_end].float(), strict=True):
            found.update(zip((getattr(module, name) for module in self.modules), line.split(sizes), strict=True))
        return found


class Tape:
    """What a training pass keeps for its backward half, and the gradients that this finds."""

    def __init__(self, store: Store) -> None:
        self.keeping = False
        self.kept: dict[Any, Any] = {}
        self.of_weights = torch.zeros_like(store.weights, dtype=torch.float32)
        self.of_norms = store.norms.new_zeros((2, store.channels), dtype=torch.float64)
        self.of_biases: dict[Tensor, Tensor] = {}
        self._sums = self.of_norms.new_zeros(COPIES.value * 2 * store.channels)
        self._stream = _second_stream(store.weights.device) if store.weights.is_cuda else None
        self._pending: deque[tuple[torch.cuda.Event, Any]] = deque()

    def sums(self, channels: int) -> Tensor:
        size = COPIES.value * 2 * channels
        taken, self._sums = self._sums[:size], self._sums[size:]
        return taken.view(-1, 2, channels)

    def aside(self, work: Callable[..., Any], *arguments: Any) -> None:
        """Work that nothing needs before `join` runs on a second stream, beside kernels that wait for memory."""
        if self._stream is None:
            work(*arguments)
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work(*arguments)
        self._pending.append((self._stream.record_event(), arguments))
        self.join(LAG)

    def join(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft()[0].wait()
