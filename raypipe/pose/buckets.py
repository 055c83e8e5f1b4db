"""The class x azimuth x elevation grid that SampleAhead steers over."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from raypipe.settings import Settings, Share


class BucketGrid(Settings):
    """Buckets are numbered class first, then azimuth, then elevation. Azimuth bin 0 is centred on 0."""

    azimuths: int = Field(default=18, ge=1, le=360)
    elevations: int = Field(default=11, ge=1, le=180)
    elevation_deg: tuple[float, float] = (-35, 75)
    prior_floor: Share = 0.1  # the share of a view prior that is spread evenly

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not -90 <= self.elevation_deg[0] < self.elevation_deg[1] <= 90:
            raise ValueError("elevation_deg should be [lowest, highest], between -90 and 90")
        return self

    @property
    def per_class(self) -> int:
        return self.azimuths * self.elevations

    def locate(self, buckets: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Class, azimuth and elevation at a position `within` (N, 2; 0 to 1) each bucket."""
        classes, rest = np.divmod(buckets, self.per_class)
        azimuth, elevation = np.divmod(rest, self.elevations)
        low, high = self.elevation_deg
        return (
            classes,
            (azimuth + within[:, 0] - 0.5) * 360 / self.azimuths % 360,
            low + (elevation + within[:, 1]) * (high - low) / self.elevations,
        )

    def prior(self, class_count: int, classes: np.ndarray, views_deg: np.ndarray) -> np.ndarray:
        """Bucket probabilities from observed (azimuth, elevation) rows and their class numbers.

        Classes get equal shares, and one without rows is uniform. A row is shared between its nearest
        buckets; one above or below the grid counts towards the outermost.
        """
        low, high = self.elevation_deg
        azimuth = views_deg[:, 0] * self.azimuths / 360
        elevation = np.clip((views_deg[:, 1] - low) / (high - low) * self.elevations - 0.5, 0, self.elevations - 1)
        counts = np.zeros((class_count, self.azimuths, self.elevations))
        for column in (np.floor(azimuth), np.floor(azimuth) + 1):
            for row in (np.floor(elevation), np.floor(elevation) + 1):
                cell = classes, column.astype(int) % self.azimuths, row.astype(int) % self.elevations
                np.add.at(counts, cell, (1 - abs(azimuth - column)) * (1 - abs(elevation - row)))
        counts[counts.sum(axis=(1, 2)) == 0] = 1
        shares = counts / counts.sum(axis=(1, 2), keepdims=True)
        return ((1 - self.prior_floor) * shares + self.prior_floor / self.per_class).ravel() / class_count
