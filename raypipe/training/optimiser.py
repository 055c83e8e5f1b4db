"""The optimiser, its schedule, and its state as named tensors."""

import math

import torch
from torch import nn

from raypipe.training.settings import TrainingSettings


class Optimiser:
    """Parameters outside `model.backbone` count as the head. Biases and norms are not decayed."""

    def __init__(self, model: nn.Module, settings: TrainingSettings) -> None:
        self._settings = settings
        self._parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        members: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for name, parameter in self._parameters.items():
            members.setdefault((name.startswith("backbone."), parameter.ndim > 1), []).append(parameter)
        groups = [
            {
                "params": parameters,
                "factor": 1 if in_backbone else settings.head_rate_factor,
                "weight_decay": settings.weight_decay * decayed,
            }
            for (in_backbone, decayed), parameters in members.items()
        ]
        self._inner = (
            torch.optim.AdamW(groups, fused=True)
            if settings.optimiser == "adamw"
            else torch.optim.SGD(groups, momentum=0.9, fused=True)
        )

    def apply(self, step: int) -> None:
        for group in self._inner.param_groups:
            group["lr"] = rate_at(self._settings, step) * group["factor"]
        self._inner.step()

    def state(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}/{kind}": tensor
            for name, parameter in self._parameters.items()
            for kind, tensor in self._inner.state[parameter].items()
        }

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for key, tensor in state.items():
            name, kind = key.split("/")
            parameter = self._parameters[name]
            # The fused kernels need each moment laid out like its parameter.
            like = torch.empty((), device=parameter.device) if kind == "step" else torch.empty_like(parameter)
            self._inner.state[parameter][kind] = like.copy_(tensor)


def rate_at(settings: TrainingSettings, step: int) -> float:
    progress = step / settings.steps
    warm = min(1, (step + 1) / max(1, settings.warm_up * settings.steps))
    if settings.schedule == "inverse":  # as in Caffe's LeNet
        return settings.rate * warm * (1 + step / 10_000) ** -0.75
    if settings.schedule == "steps":
        return settings.rate * warm * 0.1 ** math.floor(progress * (settings.cuts + 1))
    return settings.rate * warm * (1 + math.cos(math.pi * progress)) / 2
