"""The layers in sequence, as one operation of autograd, inside timm's own model."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models.inception_resnet_v2 import InceptionResnetV2
from torch import Tensor, nn

from raypipe.fused.blocks import Block, Residual
from raypipe.fused.layers import Unit
from raypipe.fused.pixels import from_torch, to_torch
from raypipe.fused.pooling import unfold
from raypipe.fused.store import Store, Tape


class Network:
    """Any run of the model's layers that does not end in a residual block."""

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        self.store = Store(nn.ModuleList(modules), dtype)
        self._stages: list[Any] = []
        self._parameters: list[list[Tensor]] = []
        for module in modules:
            if isinstance(module, nn.MaxPool2d):
                self._stages[-1].pooled = True
                continue
            if hasattr(module, "bn"):
                self._stages.append(Unit(self.store, [module]))
            else:
                self._stages.append((Residual if hasattr(module, "conv2d") else Block)(self.store, module))
            self._parameters.append(list(module.parameters()))

    def __call__(self, x: Tensor, *, training: bool) -> Tensor:
        with torch.no_grad():
            self.store.fill(folded=not training)
            x, dtype = from_torch(x), self.store.weights.dtype
            x = unfold(x, dtype) if x.shape[3] == 3 else x.to(dtype)
        if training:
            return _Training.apply(self, x, *(p for stage in self._parameters for p in stage))
        for stage in self._stages:
            x = stage.forward(None, x)
        return to_torch(x)

    def forward(self, tape: Tape, x: Tensor) -> Tensor:
        for stage, parameters in zip(self._stages, self._parameters, strict=True):
            tape.keeping = tape.keeping or any(parameter.requires_grad for parameter in parameters)
            x = stage.forward(tape, x)
        self.store.track()
        return x

    def backward(self, tape: Tape, gradient: Tensor) -> list[Tensor | None]:
        stages = [stage for stage in self._stages if stage in tape.kept]
        for stage, before in zip(stages[::-1], [*stages[-2::-1], None], strict=True):
            gradient = stage.backward(tape, gradient, before is not None, **tape.kept.get((before, "asks"), {}))
        found = self.store.gradients(tape)
        return [found[p] if p.requires_grad else None for stage in self._parameters for p in stage]


class _Training(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, network: Network, x: Tensor, *_: Tensor) -> Tensor:
        context.network, context.tape = network, Tape(network.store)
        try:
            return to_torch(network.forward(context.tape, x))
        finally:
            context.tape.join()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tape, context.tape = context.tape, None
        if tape is None:
            raise RuntimeError("The fused network frees its activations as it goes back, and cannot do so twice.")
        try:
            return None, None, *context.network.backward(tape, from_torch(gradient))
        finally:
            tape.join()


class Fused(InceptionResnetV2):
    """timm's modules and state dict. What the kernels do not cover runs as timm wrote it."""

    @classmethod
    def adopt(cls, model: Any) -> None:
        children = list(model.children())
        layers = children[: children.index(model.conv2d_7b) + 1]
        flat = [part for layer in layers for part in (layer if isinstance(layer, nn.Sequential) else [layer])]
        model.__class__, model.network = cls, Network(flat, torch.bfloat16)

    def forward_features(self, x: Tensor) -> Tensor:
        store = self.network.store
        covered = (
            x.device == store.weights.device
            and torch.is_autocast_enabled("cuda")
            and torch.get_autocast_dtype("cuda") == torch.bfloat16
            and len(x) > 0
            and not x.requires_grad
            and (self.training or not torch.is_grad_enabled())
            and all(module.training == self.training for module in store.modules)
        )
        if not covered:
            return super().forward_features(x)
        with torch.cuda.device(x.device):
            return self.network(x, training=self.training)
