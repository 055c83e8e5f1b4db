"""Settings of a dataset. docs/rendering.md describes every key."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from raypipe.pose.dataset import RenderSettings
from raypipe.pose.settings import Paths
from raypipe.settings import AbsolutePath, Settings
from renderers.staging import Pinhole
from renderers.views import MAX_SIZE

Layer = Literal["mask", "instances", "depth", "normals", "coordinates"]
Side = Annotated[int, Field(ge=2, le=MAX_SIZE)]
Range = tuple[PositiveFloat, PositiveFloat]

LEAST_PIXELS = 2  # across an object's diagonal
MAX_COUNT = 100_000_000
MAX_DATASET_PIXELS = 10**13
MAX_OBJECT_PIXELS = 1_100_000_000  # a frame's pixels times its objects, each of which has a silhouette in memory


class FrameSettings(Settings):
    """Whole frames from one camera, in place of crops."""

    size: tuple[Side, Side] = (640, 480)
    intrinsics: tuple[PositiveFloat, PositiveFloat, float, float] | None = None  # OpenCV's fx, fy, cx, cy
    objects: int = Field(default=1, ge=1, le=255)
    distractors: int = Field(default=0, ge=0, le=255)
    distractor_meshes: Paths = ()  # by default plain solids
    fill: Range = (0.25, 0.7)  # an object's diagonal, as a share of the frame's shorter side
    distance: Range | None = None  # in the meshes' units, in place of `fill`

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.intrinsics and "size" not in self.model_fields_set:
            raise ValueError("intrinsics need the size of their frame, such as --frame 1280x720")
        if self.intrinsics and min(self.intrinsics[:2]) < max(self.size) / 20:
            raise ValueError("intrinsics should be fx,fy,cx,cy in pixels, and this focal length is too short for that")
        if any(low > high for low, high in filter(None, (self.fill, self.distance))):
            raise ValueError("fill and distance should be [least, most]")
        camera, side = self.camera(), min(self.size)
        if (abs(camera.centre / self.size - 0.5) > 1).any():
            raise ValueError("intrinsics should be fx,fy,cx,cy in pixels, and cx,cy is far outside the frame")
        least, most = LEAST_PIXELS / side, 2 * camera.focal.mean() / side  # beyond it, the camera is inside the object
        if not self.distance and not least <= self.fill[0] <= self.fill[1] <= most:
            raise ValueError(f"fill is a share of the shorter side, from {least:.2g} to {most:.2g} with this camera")
        if (most_objects := MAX_OBJECT_PIXELS // (self.size[0] * self.size[1])) < self.objects + self.distractors:
            raise ValueError(f"the limit for frames of this size is {most_objects} objects and distractors together")
        if self.distractor_meshes and not self.distractors:
            raise ValueError("distractor_meshes needs a number of --distractors")
        return self

    def camera(self) -> Pinhole:
        if self.intrinsics is None:
            return Pinhole(*self.size, np.full(2, float(max(self.size))), np.array(self.size) / 2)
        return Pinhole(*self.size, np.array(self.intrinsics[:2]), np.array(self.intrinsics[2:]) + 0.5)


class DatasetSettings(RenderSettings):
    count: int = Field(default=100, ge=1)
    start: int = Field(default=0, ge=0, lt=10**12)  # the first sample's number
    layers: tuple[Layer, ...] | None = None
    format: Literal["folder", "coco", "bop", "webdataset"] = "folder"
    shard: int = Field(default=1000, ge=1, le=100_000)  # samples in a WebDataset shard or a BOP scene
    unit_mm: PositiveFloat = 1  # one of the meshes' units, for BOP
    frame: FrameSettings | None = None
    from_run: AbsolutePath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.frame and self.size != RenderSettings.model_fields["size"].default:
            raise ValueError("--size is for crops. Give whole frames their size with --frame, such as 640x480")
        if self.count > (most := min(MAX_COUNT, MAX_DATASET_PIXELS // self.pixels)):
            raise ValueError(
                f"count is {self.count:,}, and the limit for views of this size is {most:,}. "
                "Render more into other folders, with --start"
            )
        if self.frame and self.renderer != "raster":
            raise ValueError("only the raster renderer draws whole frames")
        if self.format == "bop" and self.views.stretch:
            raise ValueError("BOP's objects are rigid, so views.stretch must be 0")
        if self.format != "bop" and self.unit_mm != 1:
            raise ValueError("unit_mm is for --format bop; other formats keep the meshes' own units")
        if self.from_run and self.view_prior:
            raise ValueError("--from-run and --view-prior both say where views lie. Give one of them")
        return self

    @property
    def written_layers(self) -> tuple[Layer, ...]:
        if self.format == "bop":  # it has depth, and masks of its own
            return ("depth", *(layer for layer in ("normals", "coordinates") if layer in (self.layers or ())))
        if self.layers is None:
            return ("mask", "instances") if self.frame else ("mask",)
        return tuple(dict.fromkeys(self.layers))

    @property
    def has_geometry(self) -> bool:
        return not {"depth", "normals", "coordinates"}.isdisjoint(self.written_layers)

    @property
    def pixels(self) -> int:
        return self.frame.size[0] * self.frame.size[1] if self.frame else self.size**2
