"""A model on its device: layout, mixed precision and inference."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from raypipe.fused import fuse
from raypipe.training.depthwise import speed_up_depthwise
from raypipe.training.settings import Placement

DEFAULT = Placement()


def place(model: Any, device: torch.device | None = None, placement: Placement = DEFAULT) -> None:
    """Move a model, channels-last, to a device; by default the GPU if there is one."""
    model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"), memory_format=torch.channels_last)
    if placement.compile and placement.precision != "float32":
        fuse(model)
    if placement.compile and next(model.parameters()).is_cpu:
        speed_up_depthwise(model)


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """`auto` is bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    enabled = native if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@contextmanager
def evaluating(model: nn.Module, precision: str = "auto") -> Iterator[None]:
    """Compiled blocks run uncompiled here: compiling them again would cost more than it saves."""
    with ExitStack() as stack:
        if model.training:
            stack.callback(model.train)
            model.eval()
        stack.enter_context(torch.no_grad())
        stack.enter_context(autocast(next(model.parameters()).device, precision))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
