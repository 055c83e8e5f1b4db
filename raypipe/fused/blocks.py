"""An Inception block: branches side by side, and the residual sum if it has one."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from raypipe.fused import pooling
from raypipe.fused.layers import Convolution, Unit
from raypipe.fused.store import Store, Tape


class Block:
    """The 1x1 convolutions that open the branches run as one.

    Where the first branch is nothing more, one buffer holds the others' openings and then the concatenation,
    so that the merged convolution and the concatenation overlap in that branch and nothing is copied.
    """

    def __init__(self, store: Store, block: Any) -> None:
        branches: list[list[Any]] = [
            list(branch) if isinstance(branch, nn.Sequential) else [branch]
            for name, branch in block.named_children()
            if name.startswith("branch")
        ]
        opened = [branch for branch in branches if hasattr(branch[0], "conv") and branch[0].conv.kernel_size == (1, 1)]
        inner, lone = [branch for branch in opened if branch[1:]], [branch for branch in opened if not branch[1:]]
        self._opening = Unit(store, [branch[0] for branch in inner + lone])
        sources = _spans([branch[0].out_channels for branch in inner])
        widths = [getattr(branch[-1], "out_channels", self._opening.convolution.inputs) for branch in branches]
        self._inner, self._joined, self._overlaps = sources[-1].stop, sum(widths), bool(lone)
        self._pool: slice | None = None
        # Each has its source among the openings or else the block's input, its units, and its target.
        self._branches: list[tuple[slice | None, list[Unit], slice]] = []
        self._averaged = None
        for branch, target in zip(branches, _spans(widths), strict=True):
            if isinstance(branch[0], nn.MaxPool2d):
                self._pool = target
            elif branch not in lone:
                source = sources[inner.index(branch)] if branch in inner else None
                averaged = isinstance(branch[0], nn.AvgPool2d)
                units = [Unit(store, [module]) for module in branch[bool(source or averaged) :]]
                self._branches.append((source, units, target))
                self._averaged = units if averaged else self._averaged

    def forward(self, tape: Tape | None, x: Tensor) -> Tensor:
        wide = x.new_empty((*x.shape[:3], self._inner + self._joined * self._overlaps))
        out = wide[..., self._inner :] if self._overlaps else pooling.REDUCTION.output(x, self._joined)
        self._opening.forward(tape, x, wide[..., : self._opening.outputs])
        for source, units, target in self._branches:
            value = wide[..., source] if source else pooling.average_pool(x) if units is self._averaged else x
            for unit in units[:-1]:
                value = unit.forward(tape, value)
            units[-1].forward(tape, value, out[..., target])
        choices = None
        if self._pool:
            choices = torch.empty_like(out[..., self._pool], dtype=torch.uint8) if tape else None
            pooling.max_pool(x, out[..., self._pool], choices)
        if tape and tape.keeping:
            tape.kept[self] = x.shape, choices
        return out

    def backward(self, tape: Tape, gradient: Tensor, wanted: bool, **epilogue: Any) -> Tensor | None:
        shape, _ = tape.kept[self]
        of_opening = gradient.new_empty((*shape[:3], self._opening.outputs))
        if self._overlaps:
            of_opening[..., self._inner :] = gradient[..., : self._opening.outputs - self._inner]
        return self._branches_backward(tape, gradient, of_opening, None, wanted, epilogue)

    def _branches_backward(
        self, tape: Tape, gradient: Tensor, of_opening: Tensor, skip: Tensor | None, wanted: bool, epilogue: Any
    ) -> Tensor | None:
        shape, choices = tape.kept.pop(self)
        for source, units, target in self._branches:
            value: Any = gradient[..., target]
            for unit in units[:0:-1]:
                value = unit.backward(tape, value, True)
            if source:
                units[0].backward(tape, value, True, of_opening[..., source])
            elif (value := units[0].backward(tape, value, wanted)) is not None:  # a block has one such at most
                skip = pooling.average_pool(value, backwards=True) if units is self._averaged else value
        if self._pool and wanted:
            direct, skip = skip, gradient.new_empty(shape)
            pooling.max_pool_gradient(gradient[..., self._pool], choices, skip, direct)
        return self._opening.backward(tape, of_opening, wanted, skip=skip, **epilogue)


class Residual(Block):
    """The stage after it passes its gradient through the closing ReLU, and sums it for the bias, on the way."""

    def __init__(self, store: Store, block: Any) -> None:
        super().__init__(store, block)
        self._closing, self._bias, self._factor = Convolution(store, [block.conv2d]), block.conv2d.bias, block.scale
        self._relu = any(isinstance(child, nn.ReLU) for child in block.children())

    def forward(self, tape: Tape | None, x: Tensor) -> Tensor:
        joined, out = super().forward(tape, x), x.new_empty(x.shape)
        signs = None
        if tape and tape.keeping and self._relu:
            signs = x.new_empty((x.shape[3] // 32, *x.shape[:3]), dtype=torch.int32)
        self._closing.forward(joined, out, shift=self._bias, factor=self._factor, skip=x, relu=self._relu, signs=signs)
        if tape and tape.keeping:
            self._closing.keep(tape, joined)
            tape.kept[self, "asks"] = {"gate": signs, "sums": tape.sums(out.shape[3])}
        return out

    def backward(self, tape: Tape, gradient: Tensor, wanted: bool, **epilogue: Any) -> Tensor | None:
        of_bias = tape.of_biases[self._bias] = self._bias.new_empty(self._bias.shape)
        tape.aside(self._total, tape.kept.pop((self, "asks"))["sums"], of_bias)
        wide = gradient.new_empty((*gradient.shape[:3], self._inner + self._joined))
        of_joined, of_opening = wide[..., self._inner :], wide[..., : self._opening.outputs]
        self._closing.backward(tape, gradient, True, of_joined, self._factor)
        return self._branches_backward(tape, of_joined, of_opening, gradient, wanted, epilogue)

    def _total(self, sums: Tensor, out: Tensor) -> None:
        torch.mul(sums[:, 0].sum(0), self._factor, out=out)


def _spans(widths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
