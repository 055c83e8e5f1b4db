"""The viewpoint model: per-class 360-bin heads with Render for CNN's geometry-aware loss (Su et al., 2015)."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from raypipe.pose.settings import HeadSettings
from raypipe.training.backbones import Normalise, build_backbone
from raypipe.training.settings import BackboneSettings
from renderers.errors import InputError

BINS = 360
# Azimuth, elevation and tilt: how many bins either side of the true one count, and how fast they fade.
LOSS_REACH = (15, 5, 5)
LOSS_SIGMA = (5, 3, 3)
CORRECT_WITHIN_DEG = 15
CELL_FEATURES = 64
HIDDEN_FEATURES = 512


class ViewpointModel(nn.Module):
    """uint8 images (N, H, W, 3) and class numbers (N,) to logits (N, 3, 360) for azimuth, elevation, tilt."""

    def __init__(self, backbone: BackboneSettings, head: HeadSettings, classes: int, *, initialise: bool) -> None:
        super().__init__()
        self.backbone: Any = build_backbone(backbone, initialise=initialise)
        self.normalise = Normalise(self.backbone)
        self._spatial = head.grid > 1 and backbone.name != "alexnet"
        self._smoothing_deg = head.smoothing_deg
        try:
            with torch.no_grad():
                self.eval()
                shape = self._features(torch.zeros((1, backbone.size, backbone.size, 3), dtype=torch.uint8)).shape
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{backbone.name} cannot take {backbone.size} px images ({error}). Change backbone.size."
            ) from error
        self.neck: nn.Module = nn.Identity()
        if self._spatial:
            grid = min(head.grid, shape[2])
            self.neck = nn.Sequential(
                nn.Conv2d(shape[1], CELL_FEATURES, 1),
                nn.AdaptiveAvgPool2d(grid),
                nn.Flatten(),
                nn.LayerNorm(CELL_FEATURES * grid**2),
                nn.Linear(CELL_FEATURES * grid**2, HIDDEN_FEATURES),
                nn.GELU(),
            )
        self.head = AngleHeads(HIDDEN_FEATURES if self._spatial else shape[1], classes, head.harmonics)

    def _features(self, images: torch.Tensor) -> torch.Tensor:
        if not self._spatial:
            return self.backbone(self.normalise(images))
        features = self.backbone.forward_features(self.normalise(images))
        if features.ndim == 3:  # a transformer's tokens, the patches last
            side = math.isqrt(features.shape[1] - getattr(self.backbone, "num_prefix_tokens", 0))
            return features[:, -(side**2) :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return features if features.shape[1] == self.backbone.num_features else features.permute(0, 3, 1, 2)

    def forward(self, images: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        return self.head(self.neck(self._features(images)), classes)

    def predict(self, images: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        return most_likely(self(images, classes), self._smoothing_deg)


class AngleHeads(nn.Module):
    """With `harmonics`, a head's bins are a Fourier series, and classes also share one head.

    Neighbouring bins and similar classes then learn from each other's samples.
    """

    basis: torch.Tensor | None

    def __init__(self, features: int, classes: int, harmonics: int | None) -> None:
        super().__init__()
        basis = None
        if harmonics:
            order = torch.arange(1, harmonics + 1)[:, None]
            phase = order * torch.arange(BINS) * (2 * math.pi / BINS)
            basis = torch.cat([phase.cos() / order.sqrt(), phase.sin() / order.sqrt()])
        self.register_buffer("basis", basis, persistent=False)
        self._terms = 2 * harmonics if harmonics else BINS
        self.linear = nn.Linear(features, (classes + bool(harmonics)) * 3 * self._terms)
        nn.init.normal_(self.linear.weight, std=0.001)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        heads = self.linear(features).unflatten(1, (-1, 3, self._terms))
        own = heads.gather(1, classes.view(-1, 1, 1, 1).expand(-1, 1, 3, self._terms))[:, 0].float()
        if self.basis is None:
            return own
        with torch.autocast(own.device.type, enabled=False):
            return (own + heads[:, -1]) @ self.basis


def _bins_away(angles_deg: torch.Tensor) -> torch.Tensor:
    """(..., 360): how far round the circle each bin is from an angle's own."""
    ahead = (torch.arange(BINS, device=angles_deg.device) - angles_deg.round()[..., None]) % BINS
    return torch.minimum(ahead, BINS - ahead)


def geometry_aware_loss(logits: torch.Tensor, angles_deg: torch.Tensor) -> torch.Tensor:
    """(N, 3): minus the sum of exp(-distance / sigma) * log q over the bins in reach. It is not normalised."""
    weights = [
        torch.exp(-away / sigma) * (away <= reach)
        for away, sigma, reach in zip(_bins_away(angles_deg).unbind(1), LOSS_SIGMA, LOSS_REACH, strict=True)
    ]
    return -(torch.stack(weights, dim=1) * functional.log_softmax(logits, dim=2)).sum(dim=2)


def chance_correct(logits: torch.Tensor, angles_deg: torch.Tensor) -> torch.Tensor:
    """(N,): the probability that the model puts near the true azimuth; SampleAhead's Pr[correct]."""
    return (logits[:, 0].softmax(dim=1) * (_bins_away(angles_deg[:, 0]) <= CORRECT_WITHIN_DEG)).sum(dim=1)


def most_likely(logits: torch.Tensor, smoothing_deg: float) -> torch.Tensor:
    """(N, 3) whole degrees: azimuth from 0 to 359, elevation within +-90, tilt within +-180."""
    bins = torch.arange(BINS, device=logits.device, dtype=torch.float32)
    mass = logits.softmax(dim=2)
    if smoothing_deg:
        with torch.autocast(logits.device.type, enabled=False):
            mass = mass @ torch.exp(-0.5 * (_bins_away(bins) / smoothing_deg) ** 2)
    mass[:, 1, 91:270] = -1
    best = mass.argmax(dim=2).float()
    return torch.cat([best[:, :1], (best[:, 1:] + 180) % BINS - 180], dim=1)
