"""A classifier, and several of them behind the ensemble layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from raypipe.training.backbones import Normalise, build_backbone
from raypipe.training.settings import BackboneSettings
from raypipe.web.ensemble import combine


class Classifier(nn.Module):
    """Images (N, size, size, 3) on the 0-255 scale to logits."""

    def __init__(self, backbone: BackboneSettings, classes: int, *, initialise: bool) -> None:
        super().__init__()
        self.backbone: Any = build_backbone(backbone, initialise=initialise)
        self.normalise = Normalise(self.backbone)
        self.head = nn.Linear(getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features, classes)
        nn.init.normal_(self.head.weight, std=0.01)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(self.normalise(images))).float()

    def probabilities(self, crops: torch.Tensor) -> torch.Tensor:
        """(N, crops, size, size, 3) to (N, classes), the mean over each image's crops."""
        return self(crops.flatten(0, 1)).softmax(dim=1).unflatten(0, crops.shape[:2]).mean(dim=1)


class Ensemble(nn.Module):
    weights: torch.Tensor

    def __init__(self, members: Sequence[Classifier], weights: np.ndarray) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))

    def probabilities(self, crops: torch.Tensor) -> torch.Tensor:
        return combine(torch.stack([member.probabilities(crops) for member in self.members]), self.weights)
