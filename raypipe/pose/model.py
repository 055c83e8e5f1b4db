"""The viewpoint model: a backbone, and 360-bin heads for each class."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from raypipe.pose.angles import BINS, chance_correct, mirrored, most_likely
from raypipe.pose.settings import HeadSettings
from raypipe.training.backbones import Normalise, build_backbone
from raypipe.training.settings import BackboneSettings
from renderers.errors import InputError
from renderers.meshes.axes import Symmetry

CELL_FEATURES = 64
HIDDEN_FEATURES = 512


class ViewpointModel(nn.Module):
    """uint8 images (N, H, W, 3) and class numbers (N,) to logits (N, heads, 360), as `angles` describes them."""

    def __init__(self, backbone: BackboneSettings, head: HeadSettings, classes: int, *, initialise: bool) -> None:
        super().__init__()
        self.backbone: Any = build_backbone(backbone, initialise=initialise)
        self.normalise = Normalise(self.backbone)
        self._spatial = head.grid > 1 and backbone.name != "alexnet"
        self._smoothing_deg, self._mirror = head.smoothing_deg, head.mirror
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
        heads = 5 if head.coupled else 3
        self.head = AngleHeads(HIDDEN_FEATURES if self._spatial else shape[1], classes, heads, head.harmonics)
        self.known = ClassKnowledge(classes, heads)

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
        """(N, 4): azimuth, elevation and tilt in degrees, and the probability that the view is near them."""
        return self.answer(self.evidence(images, classes), classes)

    def evidence(self, images: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """Logits before the prior; where it is valid, their mean with those from the mirror image."""
        logits = self(images, classes)
        if not self._mirror:
            return logits
        both = (logits + mirrored(self(images.flip(2), classes))) / 2
        return torch.where(self.known.mirror[classes, None, None], both, logits)

    def answer(self, evidence: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        logits, turns = evidence + self.known.log_prior[classes], self.known.turns[classes]
        angles = most_likely(logits, self._smoothing_deg)
        confidence = chance_correct(logits, angles, turns)
        return torch.cat([angles[:, :1] % (360 / turns[:, None]), angles[:, 1:], confidence[:, None]], dim=1)


class ClassKnowledge(nn.Module):
    """What is known of each class without learning. It is stored with the weights."""

    log_prior: torch.Tensor  # added to the logits at prediction
    turns: torch.Tensor
    flips: torch.Tensor
    mirror: torch.Tensor

    def __init__(self, classes: int, heads: int) -> None:
        super().__init__()
        self.register_buffer("log_prior", torch.zeros(classes, heads, BINS))
        self.register_buffer("turns", torch.ones(classes, dtype=torch.int64))
        self.register_buffer("flips", torch.zeros(classes, dtype=torch.bool))
        self.register_buffer("mirror", torch.zeros(classes, dtype=torch.bool))

    def declare(self, symmetries: Sequence[Symmetry]) -> None:
        for buffer, values in zip((self.turns, self.flips, self.mirror), zip(*symmetries, strict=True), strict=True):
            buffer.copy_(torch.tensor(values))

    def symmetries(self) -> list[Symmetry]:
        return list(map(Symmetry, self.turns.tolist(), self.flips.tolist(), self.mirror.tolist()))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Runs of raypipe 0.1 have none of these, and mean the starting values."""
        for name, buffer in self.named_buffers():
            state.setdefault(prefix + name, buffer)
        super()._load_from_state_dict(state, prefix, *others)


class AngleHeads(nn.Module):
    """With `harmonics`, a head's bins are a Fourier series, and classes also share one head.

    Neighbouring bins and similar classes then learn from each other's samples.
    """

    basis: torch.Tensor | None

    def __init__(self, features: int, classes: int, heads: int, harmonics: int | None) -> None:
        super().__init__()
        basis = None
        if harmonics:
            order = torch.arange(1, harmonics + 1)[:, None]
            phase = order * torch.arange(BINS) * (2 * math.pi / BINS)
            basis = torch.cat([phase.cos() / order.sqrt(), phase.sin() / order.sqrt()])
        self.register_buffer("basis", basis, persistent=False)
        self._shape = heads, 2 * harmonics if harmonics else BINS
        self.linear = nn.Linear(features, (classes + bool(harmonics)) * math.prod(self._shape))
        nn.init.normal_(self.linear.weight, std=0.001)
        nn.init.zeros_(self.linear.bias)

    def start_at(self, logits: torch.Tensor) -> None:
        """Let a Fourier series answer with these, (classes, heads, 360), until the features say more."""
        if self.basis is not None:
            terms = logits @ self.basis.T / self.basis.square().sum(dim=1)
            self.linear.bias.data[: terms.numel()] = terms.flatten()

    def forward(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        heads = self.linear(features).unflatten(1, (-1, *self._shape))
        own = heads.gather(1, classes.view(-1, 1, 1, 1).expand(-1, 1, *self._shape))[:, 0].float()
        if self.basis is None:
            return own
        with torch.autocast(own.device.type, enabled=False):
            return (own + heads[:, -1]) @ self.basis
