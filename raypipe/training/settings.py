"""Settings of the backbone and the loop, importable without torch."""

from typing import Literal

from pydantic import Field

from raypipe.settings import AbsolutePath, Settings, Share


class BackboneSettings(Settings):
    name: str = "resnet18"  # any timm model, or alexnet
    size: int = Field(default=128, ge=16, le=1024)
    pretrained: bool = True  # start from the published weights
    weights: AbsolutePath | None = None  # or from this .safetensors file
    frozen_stride: int = Field(default=0, ge=0)  # pretrained stages up to this stride are not trained


class OptimiserSettings(Settings):
    batch: int = Field(default=128, ge=1)  # over all workers
    optimiser: Literal["adamw", "sgd"] = "adamw"
    rate: float = Field(default=3e-4, gt=0)
    head_rate_factor: float = Field(default=1.0, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    warm_up: Share = 0.05
    schedule: Literal["cosine", "steps", "inverse"] = "cosine"
    cuts: int = Field(default=3, ge=0)  # evenly spaced tenfold cuts, for the schedule `steps`


class TrainingSettings(OptimiserSettings):
    samples: int = Field(default=100_000, ge=1)  # rounded up to whole batches
    rounds: int = Field(default=10, ge=1)  # each ends with an evaluation and a checkpoint
    average: Share = 0  # the run's model is a moving average over about this share of the steps so far

    @property
    def steps(self) -> int:
        return -(-self.samples // self.batch)

    @property
    def round_ends(self) -> list[int]:
        """The steps done at the end of each round."""
        return sorted({-(-self.steps * (n + 1) // self.rounds) for n in range(self.rounds)})


class Placement(Settings):
    """Where and how the work runs. These alone may change when a run resumes."""

    device: Literal["cpu", "cuda"] = "cpu"
    workers: int | None = Field(default=None, ge=1)  # by default one per GPU, or one on CPUs
    loaders: int | None = Field(default=None, ge=1)  # CPU processes per worker that render or decode
    micro_batch: int | None = Field(default=None, ge=1)  # by default as much of a worker's shard as fits
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = True
    checkpoint_minutes: float = Field(default=10, gt=0)  # within a round

    def per_pass(self, batch: int, workers: int) -> int:
        """The images of one forward pass, unless they turn out not to fit."""
        return self.micro_batch or batch // workers


def most_lanes(workers: int, models: int) -> int:
    """How many models can train side by side on equal shares of the workers."""
    return max(lanes for lanes in range(1, models + 1) if workers % lanes == 0)
