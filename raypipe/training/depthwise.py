"""Gradients of wide depthwise convolutions on small maps, where oneDNN's own take a third of a ConvNeXt's step."""

from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn import functional

MOST_PIXELS = 100  # the cost goes as their square


def speed_up_depthwise(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Conv2d and module.groups == module.in_channels == module.out_channels > 1:
            side = module.kernel_size[0]
            window = module.kernel_size, module.padding, module.stride, module.dilation, module.padding_mode
            if side > 3 and side % 2 and window == ((side, side), (side // 2,) * 2, (1, 1), (1, 1), "zeros"):
                module.__class__ = Depthwise


class Depthwise(nn.Conv2d):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training and x.is_cpu and x.shape[2] * x.shape[3] <= MOST_PIXELS:
            return _Convolution.apply(x, self.weight, self.bias)
        return super().forward(x)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        result = functional.conv2d(x, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))
        context.save_for_backward(x.to(result.dtype), weight.to(result.dtype))
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight = context.saved_tensors
        side, channels = weight.shape[2], len(weight)
        of_x = functional.conv2d(gradient, weight.flip(2, 3), padding=side // 2, groups=channels)
        # For each channel, the products of every output pixel with every input pixel, summed over the images.
        by_channel = [tensor.flatten(2).transpose(0, 1).contiguous().float() for tensor in (gradient, x)]
        pairs = (by_channel[0].mT @ by_channel[1]).flatten(1)
        of_weight = (pairs @ _taps(*x.shape[2:], side).to(pairs.dtype)).view(weight.shape)
        return of_x, of_weight, by_channel[0].sum((1, 2)) if context.needs_input_grad[2] else None


@cache
def _taps(height: int, width: int, side: int) -> torch.Tensor:
    """(pairs of pixels, taps): 1 where that tap joins the two."""
    places = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    offsets = (places[None] - places[:, None]).flatten(0, 1) + side // 2
    return (offsets[:, None] == torch.cartesian_prod(torch.arange(side), torch.arange(side))).all(dim=2).float()
