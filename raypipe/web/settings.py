"""Settings of a web run, and the presets. docs/noisy-labels.md describes every key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from raypipe.settings import Settings, Share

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
