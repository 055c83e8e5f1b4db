"""Settings of a web run, and the presets. docs/noisy-labels.md describes every key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from raypipe.runs.request import Recipes
from raypipe.settings import AbsolutePath, Overlay, Settings, Share, build
from raypipe.training.settings import BackboneSettings, OptimiserSettings, Placement

Location = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
    AfterValidator(lambda text: text if "://" in text else str(Path(text).expanduser().resolve())),
]
Kept = Literal["top1", "top1-second", "top5", "top5-second"]


class AugmentSettings(Settings):
    """The defaults are the published values."""

    min_area: float = Field(default=0.08, gt=0, le=1)
    max_aspect: float = Field(default=4 / 3, ge=1, le=4)
    colour: Share = 0.4  # brightness, contrast and saturation change by up to this
    lighting: Share = 0.1
    mirror: bool = True


class CleaningSettings(Settings):
    threshold: Share | None = None  # the published rule's; by default a noise model decides
    out_of_fold: bool = True  # each model leaves out a fold, and later judges it alone


class WebSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    data: Location | None = None  # by default built-in renders with planted noise
    val: Location | None = None
    label_column: str | None = None
    mini: bool = False
    labels: AbsolutePath | None = None  # a label table to start from
    built_in_images: int = Field(default=12_000, ge=100)
    val_share: float = Field(default=0.05, gt=0, le=0.4)  # held out for scores, without `val`
    fit_share: float = Field(default=0.02, ge=0, le=0.4)  # held out for the ensemble layer
    models: int = Field(default=5, ge=1, le=100)
    rounds: int = Field(default=2, ge=0)  # of cleaning and fine-tuning
    epochs: int = Field(default=10, ge=1)
    tune_epochs: int | None = Field(default=None, ge=1)  # by default half of `epochs`
    tune_rate_factor: float = Field(default=0.5, gt=0)
    balance: Share = 1.0
    checkpoint: Kept = "top1"
    cleaning: CleaningSettings = CleaningSettings()
    augment: AugmentSettings = AugmentSettings()
    backbone: BackboneSettings = BackboneSettings()
    training: OptimiserSettings = OptimiserSettings()
    placement: Placement = Placement()

    def epochs_in(self, round_: int) -> int:
        return self.epochs if round_ == 0 else self.tune_epochs or -(-self.epochs // 2)

    def holds_out_folds(self, round_: int) -> bool:
        """The last round's models judge nothing, so they train on every fold."""
        return self.cleaning.out_of_fold and self.models > 1 and round_ < self.rounds


def _keep_the_budget(preset: Overlay, asked: Overlay) -> Overlay:
    """Training on a label table alone gets the epochs that the preset's rounds would have had."""
    usual, settings = build(WebSettings, preset), build(WebSettings, preset, asked)
    return (
        {"epochs": sum(map(usual.epochs_in, range(usual.rounds + 1)))}
        if settings.labels and not settings.rounds
        else {}
    )


WEB = Recipes(
    "web",
    {
        "tiny": {
            "built_in_images": 600,
            "models": 2,
            "rounds": 1,
            "epochs": 2,
            "augment.min_area": 0.6,
            "backbone": {"name": "test_resnet", "size": 32, "pretrained": False},
            "training": {"batch": 32, "rate": 3e-3},
        },
        "cpu": {
            "models": 3,
            "rounds": 4,
            "epochs": 1,
            "tune_epochs": 2,
            "tune_rate_factor": 1,
            "augment": {"min_area": 0.6, "colour": 0.2},
            "backbone": {"name": "convnext_atto", "size": 96, "frozen_stride": 8},
            "training": {"batch": 128, "rate": 5e-4},
        },
        "gpu": {
            "backbone": {"name": "inception_resnet_v2", "size": 299},
            "training": {"batch": 300, "rate": 2e-4},
            "placement.device": "cuda",
        },
        "paper": {
            "epochs": 90,
            "tune_epochs": 30,
            "tune_rate_factor": 0.1,
            "cleaning": {"threshold": 0.5, "out_of_fold": False},
            "backbone": {"name": "inception_resnet_v2", "size": 299, "pretrained": False},
            "training": {
                "batch": 300,
                "optimiser": "sgd",
                "rate": 0.15,
                "weight_decay": 1e-4,
                "warm_up": 0,
                "schedule": "steps",
                "cuts": 2,
            },
            "placement.device": "cuda",
        },
    },
    _keep_the_budget,
)
