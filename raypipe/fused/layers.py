"""timm's layers in terms of the kernels, each with its own backward pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from raypipe.fused import norm, pooling
from raypipe.fused.convolution import convolve
from raypipe.fused.pixels import Window, count, from_torch, to_torch
from raypipe.fused.store import Store, Tape
from raypipe.fused.weight_gradient import add_weight_gradient


class Convolution:
    """One convolution, or several of the same input as one."""

    def __init__(self, store: Store, convs: Sequence[Any]) -> None:
        self.window = Window(convs[0].kernel_size, convs[0].stride[0], convs[0].padding)
        self.inputs, self.outputs = convs[0].in_channels, sum(conv.out_channels for conv in convs)
        self._span = store.add_weights(convs)
        self._weight = store.weights[self._span].view(self.outputs, -1)

    def forward(self, x: Tensor, out: Tensor, **epilogue: Any) -> None:
        convolve(x, self._weight, self.window, out, **epilogue)

    def keep(self, tape: Tape, x: Tensor) -> None:
        turned = None
        if self.window.stride == 1:
            turned = x.new_empty((self.inputs, self._weight.numel() // self.inputs))
            source = self._weight.view(self.outputs, -1, self.inputs).permute(2, 1, 0)
            tape.aside(torch.Tensor.copy_, turned.view(source.shape), source)
        tape.kept[self] = x, turned

    def backward(
        self,
        tape: Tape,
        gradient: Tensor,
        wanted: bool,
        out: Tensor | None = None,
        factor: float = 1.0,
        **epilogue: Any,
    ) -> Tensor | None:
        """The input's gradient if it is `wanted`, in `out` if there is one."""
        x, turned = tape.kept.pop(self)
        if wanted and turned is not None:
            out = x.new_empty(x.shape) if out is None else out
            convolve(gradient, turned, self.window, out, backwards=True, factor=factor, **epilogue)
        elif wanted:  # at stride two, a mirrored window would mostly multiply zeros
            weight = to_torch(self._weight.view(self.outputs, *self.window.size, self.inputs))
            like = to_torch(x.new_empty(x.shape))
            found = from_torch(self.window.gradient(to_torch(gradient), like, weight, of_weight=False))
            out = found if out is None else out.copy_(found)
        of_weight = tape.of_weights[self._span].view(self.outputs, -1)
        tape.aside(add_weight_gradient, x, gradient, self.window, of_weight, factor)
        return out


class FirstConvolution(Convolution):
    """On `pooling.unfold`'s patches. Images get no gradient."""

    def __init__(self, store: Store, convs: Sequence[Any]) -> None:
        super().__init__(store, convs)
        self.window = Window()

    def forward(self, x: Tensor, out: Tensor, **epilogue: Any) -> None:
        convolve(x, functional.pad(self._weight, (0, 5)), self.window, out, **epilogue)

    def keep(self, tape: Tape, x: Tensor) -> None:
        tape.kept[self] = x

    def backward(self, tape: Tape, gradient: Tensor, *_: Any, **__: Any) -> None:
        padded = tape.of_weights.new_zeros((self.outputs, 32))
        add_weight_gradient(tape.kept.pop(self), gradient, self.window, padded)
        tape.of_weights[self._span].view(self.outputs, 27).copy_(padded[:, :27])


class Unit:
    """Convolution, batch norm and ReLU, and the max-pool after them if `pooled`. Without a tape it infers."""

    def __init__(self, store: Store, modules: Sequence[Any]) -> None:
        kind = FirstConvolution if modules[0].in_channels == 3 else Convolution
        self.convolution = kind(store, [module.conv for module in modules])
        self.outputs, self.pooled = self.convolution.outputs, False
        self._span, self._eps = store.add_norms([module.bn for module in modules]), modules[0].bn.eps
        self._norms = store.norms[:, self._span]
        self._scale, self._shift = self._norms[:2]

    def forward(self, tape: Tape | None, x: Tensor, out: Tensor | None = None) -> Tensor:
        if tape is None:
            out = self.convolution.window.output(x, self.outputs) if out is None else out
            self.convolution.forward(x, out, scale=self._scale, shift=self._shift, relu=True)
            if self.pooled:
                x, out = out, pooling.REDUCTION.output(out, self.outputs)
                pooling.max_pool(x, out)
            return out
        raw = picked = self.convolution.window.output(x, self.outputs)
        sums, choices = tape.sums(self.outputs), None
        self.convolution.forward(x, raw, sums=sums)
        table = norm.tabulate(sums, count(raw), self._eps, self._norms)
        if self.pooled:  # norm and ReLU are monotonic, so they need only see what the pool picks
            picked = pooling.REDUCTION.output(raw, self.outputs)
            choices = torch.empty_like(picked, dtype=torch.uint8)
            pooling.max_pool(raw, picked, choices, table)
        out = torch.empty_like(picked) if out is None else out
        norm.normalise(picked, table, out)
        if tape.keeping:
            self.convolution.keep(tape, x)
            tape.kept[self] = raw, picked, choices, table
        return out

    def backward(
        self, tape: Tape, gradient: Tensor, wanted: bool, out: Tensor | None = None, **epilogue: Any
    ) -> Tensor | None:
        raw, picked, choices, table = tape.kept.pop(self)
        totals = tape.of_norms[:, self._span]
        norm.add_norm_gradients(gradient, picked, table, totals)
        gradient = norm.raw_gradient(gradient, raw, table, totals, choices)
        return self.convolution.backward(tape, gradient, wanted, out, **epilogue)
