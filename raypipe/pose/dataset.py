"""The stream of views, with no steering, that `raypipe render` and SyntheticViews share."""

from typing import Annotated

import numpy as np
from pydantic import Field

from raypipe.pose.planner import ViewPlanner
from raypipe.pose.scene import Scene
from raypipe.pose.settings import SceneSettings
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.policy import draw_buckets
from renderers.views import MAX_SIZE


class RenderSettings(SceneSettings):
    size: int = Field(default=299, ge=1, le=MAX_SIZE)
    azimuth: float | None = None  # each angle that is set is the same in every view
    elevation: Annotated[float, Field(ge=-90, le=90)] | None = None
    tilt: float | None = None


def plan_views(scene: Scene, planner: ViewPlanner, settings: RenderSettings, start: int, count: int) -> np.ndarray:
    """Views from the prior, with no steering."""
    buckets = draw_buckets(scene.prior, uniforms(settings.seed, Stream.BUCKETS, start, count, 1)[:, 0])
    views = planner.plan(Stream.TRAINING, start, buckets)
    for column, angle in enumerate((settings.azimuth, settings.elevation, settings.tilt)):
        if angle is not None:
            views["angles_deg"][:, column] = angle
    views["angles_deg"][:, 0] %= 360
    return views
