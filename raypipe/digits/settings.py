"""Settings of a digits run, and the presets. docs/own-generator.md describes every key."""

from pydantic import Field

from raypipe.runs.request import Recipes
from raypipe.sampleahead.policy import SamplerSettings
from raypipe.settings import AbsolutePath, Overlay, Settings
from raypipe.training.settings import Placement, TrainingSettings


class Transforms(Settings):
    """The largest change either way."""

    rotation_deg: float = Field(default=15, ge=0, le=180)
    scale: float = Field(default=0.2, ge=0, le=0.9)
    shift_px: float = Field(default=3, ge=0, le=28)
    shear: float = Field(default=0.2, ge=0, le=2)


class DigitsSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    data: AbsolutePath | None = None  # a folder with MNIST's four files
    download: bool = True  # without `data`; or else use built-in digits
    transforms: Transforms = Transforms()
    sampler: SamplerSettings = SamplerSettings()
    training: TrainingSettings = TrainingSettings()
    placement: Placement = Placement()


_LENET: Overlay = {
    "sampler": {"policy": "adaptive", "probes": 100},
    "training": {
        "samples": 10_000 * 64,
        "batch": 64,
        "optimiser": "sgd",
        "rate": 0.01,
        "weight_decay": 5e-4,
        "warm_up": 0,
    },
}

DIGITS = Recipes(
    "digits",
    {
        "tiny": {
            **_LENET,
            "download": False,
            "sampler.probes": 1,
            "training.samples": 100 * 32,
            "training.batch": 32,
            "training.rounds": 2,
            "training.rate": 0.05,
        },
        "cpu": _LENET,
        "gpu": {**_LENET, "placement.device": "cuda"},
        "paper": {**_LENET, "sampler.policy": "published", "training.schedule": "inverse"},
    },
)
