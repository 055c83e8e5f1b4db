"""LeNet on transformed digits, as a task that SampleAhead steers."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from raypipe.digits.generator import SPACE, DigitGenerator
from raypipe.digits.inputs import CLASSES, Digits, DigitsInputs
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import OpenSupply
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.steered import SteeredTask
from raypipe.training.step import Tensors

SCORED_AT_ONCE = 250


class LeNet(nn.Module):
    """The layers and starting weights of Caffe's example."""

    def __init__(self) -> None:
        super().__init__()
        convolutions = nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)
        self.backbone = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(800, 500), nn.ReLU())
        self.head = nn.Linear(500, len(CLASSES))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(images[:, None] / 256))


class DigitsTask(SteeredTask):
    def __init__(self, inputs: DigitsInputs, group: Group, open_supply: OpenSupply) -> None:
        self._inputs, settings = inputs, inputs.settings
        generator = partial(DigitGenerator, inputs.train, settings.transforms, settings.seed)
        super().__init__(
            SPACE,
            generator,
            open_supply,
            group,
            sampler=settings.sampler,
            training=settings.training,
            seed=settings.seed,
        )

    def build_model(self, *, initialise: bool) -> LeNet:
        return LeNet()

    def judge(self, model: LeNet, batch: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        losses = functional.cross_entropy(model(batch["images"]), batch["labels"], reduction="none")
        return losses, torch.exp(-losses)

    def review(self, model: Any, end: RoundEnd) -> Review:
        """With no score, the last round is the run's model, as a table by budget needs."""
        review = super().review(model, end)
        return replace(review, metrics=review.metrics | {"val_error": self._score(model, self._inputs.val)["error"]})

    def finish(self, model: Any) -> dict[str, Any]:
        return {"val": self._score(model, self._inputs.val), "test": self._score(model, self._inputs.test)}

    def _score(self, model: LeNet, digits: Digits) -> dict[str, float]:
        count, shard = len(digits.labels), self._group.shard(len(digits.labels))
        images = torch.tensor(digits.images[shard.start : shard.stop], device=self._group.device)
        mine = torch.cat([model(part).argmax(dim=1) for part in images.split(SCORED_AT_ONCE)]).cpu().numpy()
        return {"error": float((self._group.gather(mine, count) != digits.labels).mean()), "count": count}


def train_worker(inputs: DigitsInputs, run: RunFolder, group: Group, open_supply: OpenSupply) -> dict[str, Any]:
    """One worker's part in a digits run. Returns the final scores."""
    settings = inputs.settings
    task = DigitsTask(inputs, group, open_supply)
    return Trainer(task, settings.training, settings.placement, run, group, settings.seed).fit()
