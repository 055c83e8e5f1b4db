"""Settings of a pose run, and the presets. docs/settings.md describes every key."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from raypipe.pose.buckets import BucketGrid
from raypipe.pose.planner import Randomisation
from raypipe.runs.request import Recipes
from raypipe.sampleahead.policy import SamplerSettings
from raypipe.settings import AbsolutePath, Overlay, Settings, Share
from raypipe.training.settings import BackboneSettings, Placement, TrainingSettings
from renderers.backends import Backend
from renderers.views import Samples

_ONE_OR_MORE = BeforeValidator(lambda x: [x] if isinstance(x, str) else x)
Paths = Annotated[tuple[AbsolutePath, ...], _ONE_OR_MORE]
Factor = Literal["mesh", "distance", "light", "blur", "occlusion"]


class SceneSettings(Settings):
    """Everything that decides a rendered view, but for its size."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    meshes: Paths = ()  # by default the built-in shapes
    shapes_per_class: int = Field(default=16, ge=1, le=1000)
    up: str | None = None
    front: str | None = None
    backgrounds: AbsolutePath | None = None
    view_prior: AbsolutePath | None = None
    renderer: Backend = "raster"
    antialiasing: Annotated[Samples, BeforeValidator(lambda x: int(x) if isinstance(x, str) else x)] = 4
    buckets: BucketGrid = BucketGrid()
    views: Randomisation = Randomisation()


class LensSettings(Settings):
    blur: float = Field(default=0.0, ge=0, le=0.2)  # the largest sigma, as a share of the image's side
    colour: Share = 0.0  # the largest change of log brightness; casts and haze scale with it
    occlusion: Share = 0.0  # images that are partly covered
    jpeg: Share = 0.0  # images that get JPEG's artefacts


class HeadSettings(Settings):
    grid: int = Field(default=1, ge=1, le=16)  # the head sees features pooled to this many cells a side
    harmonics: int | None = Field(default=None, ge=1, le=179)  # None leaves every bin free
    smoothing_deg: float = Field(default=0, ge=0, le=90)  # of the bins, before the best is taken
    coupled: bool = False  # two more heads tie the azimuth to the tilt, as views from above and below need
    mirror: bool = False  # also ask about the mirror image, in classes that allow it
    prior_at_prediction: bool = False  # weigh answers by the prior, whatever was sampled; `adaptive` always does


class PoseSettings(SceneSettings):
    real: AbsolutePath | None = None
    real_share: Share = 0.25  # of each batch, with `real`
    target: AbsolutePath | None = None
    target_angles: bool = True  # or treat the target photos as unlabelled
    target_failures: float = Field(default=1, ge=0, le=10)  # the power of their relative error that scales difficulty
    upright: Share = 0.0  # the built-in prior's share, in classes with no view prior
    factors: Annotated[tuple[Factor, ...], _ONE_OR_MORE] = ()  # what `adaptive` steers beside the view
    val: AbsolutePath | None = None
    test: AbsolutePath | None = None
    lens: LensSettings = LensSettings()
    sampler: SamplerSettings = SamplerSettings()
    backbone: BackboneSettings = BackboneSettings()
    head: HeadSettings = HeadSettings()
    training: TrainingSettings = TrainingSettings()
    placement: Placement = Placement()

    @model_validator(mode="after")
    def _check_crop(self) -> Self:
        if self.views.crop != "stretch":
            raise ValueError("views.crop must be stretch for training, because a photo's box is stretched too")
        if len(set(self.factors)) < len(self.factors):
            raise ValueError("factors should name each factor once")
        return self


WHOLE_SPHERE: Overlay = {
    "buckets": {"elevation_deg": [-90, 90], "elevations": 12, "equal_area": True},
    "views.any_tilt": True,
    "head.coupled": True,
    "upright": 0,
}

_TUNED: Overlay = {
    "sampler.policy": "adaptive",
    "upright": 0.15,
    "views": {"stretch": 0.15, "repaint": 0.5, "jitter": 0.06, "cut": True},
    "lens": {"blur": 0.025, "colour": 0.3},
    "head": {"grid": 4, "harmonics": 32, "smoothing_deg": 10},
}

POSE = Recipes(
    "pose",
    {
        "tiny": {
            **_TUNED,
            "shapes_per_class": 2,
            "antialiasing": 1,
            "sampler.probes": 1,
            "backbone": {"name": "test_resnet", "size": 32, "pretrained": False},
            "training": {"samples": 512, "batch": 32, "rounds": 2, "rate": 2e-3},
        },
        "demo": {
            **_TUNED,
            "views.repaint": 0.2,
            "lens": {},
            "antialiasing": 2,
            "sampler": {"probes": 1},
            "backbone": {"name": "resnet10t", "size": 48, "pretrained": False},
            "training": {"samples": 40_000, "batch": 64, "rounds": 5, "rate": 2e-3},
        },
        "cpu": {
            **_TUNED,
            "antialiasing": 2,
            "sampler.probes": 1,
            "head.mirror": True,
            "backbone": {"name": "resnet18", "size": 128, "frozen_stride": 8},
            "training": {"samples": 176_000, "batch": 64, "rounds": 8, "rate": 1e-3},
        },
        "gpu": {
            **_TUNED,
            "head.mirror": True,
            "backbone": {"name": "inception_resnet_v2", "size": 299},
            "training": {"samples": 1_200_000, "batch": 300, "rate": 2e-4},
            "placement.device": "cuda",
        },
        "accurate": {
            **_TUNED,
            "views.truncate": 0.1,
            "lens.occlusion": 0.25,
            "lens.jpeg": 0.3,
            "head.mirror": True,
            "factors": ["mesh", "distance", "light", "blur", "occlusion"],
            "backbone": {"name": "vit_small_patch14_dinov2", "size": 224},
            "training": {
                "samples": 512_000,
                "batch": 128,
                "rounds": 16,
                "rate": 2e-5,
                "head_rate_factor": 25,
                "average": 0.25,
            },
            "placement.device": "cuda",
        },
        "paper": {
            "views": {"patterns": 0, "jitter": 0.06, "cut": True},
            "backbone": {"name": "alexnet", "size": 227},
            "training": {
                "samples": 80_000 * 192,
                "batch": 192,
                "optimiser": "sgd",
                "rate": 1e-3,
                "weight_decay": 5e-4,
                "warm_up": 0,
                "schedule": "steps",
            },
            "placement.device": "cuda",
        },
    },
)
