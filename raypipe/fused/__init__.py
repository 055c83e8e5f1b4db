"""Triton kernels that stand in for timm's Inception-ResNet-v2 on Hopper GPUs."""

import subprocess
from functools import cache

import torch
from timm.models.inception_resnet_v2 import InceptionResnetV2
from torch import nn


def fuse(model: nn.Module) -> None:
    """Give the kernels to every such network in a placed model, if they suit its device."""
    for module in model.modules():
        if type(module) is InceptionResnetV2 and suits(next(module.parameters()).device):
            from raypipe.fused.network import Fused

            Fused.adopt(module)


def suits(device: torch.device) -> bool:
    hopper = device.type == "cuda" and not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0)
    return hopper and triton_works()


@cache
def triton_works() -> bool:
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except (ImportError, RuntimeError, OSError, subprocess.CalledProcessError):
        return False  # Triton needs a C compiler and Python's headers; predicting must work without
    return True
