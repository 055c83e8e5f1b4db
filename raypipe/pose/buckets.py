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
    equal_area: bool = False  # whether uniform means even over the sphere, and not even in elevation
    prior_floor: Share = 0.1  # the share of a view prior that is spread evenly

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not -90 <= self.elevation_deg[0] < self.elevation_deg[1] <= 90:
            raise ValueError("elevation_deg should be [lowest, highest], between -90 and 90")
        return self

    @property
    def per_class(self) -> int:
        return self.azimuths * self.elevations

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the azimuth and elevation bins, in degrees."""
        azimuths = (np.arange(self.azimuths + 1) - 0.5) * 360 / self.azimuths
        return azimuths, np.linspace(*self.elevation_deg, self.elevations + 1)

    def even(self) -> np.ndarray:
        """(azimuths, elevations): one class's uniform probabilities."""
        if not self.equal_area:
            return np.full((self.azimuths, self.elevations), 1 / self.per_class)
        areas = np.diff(np.sin(np.radians(self.edges()[1])))
        return np.tile(areas / areas.sum() / self.azimuths, (self.azimuths, 1))

    def mirrored(self, values: np.ndarray) -> np.ndarray:
        """Values (classes, azimuths, elevations), each moved to the bucket of its mirror image."""
        return values[:, -np.arange(self.azimuths)]

    def locate(self, buckets: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Class, azimuth and elevation at a position `within` (N, 2; 0 to 1) each bucket."""
        classes, rest = np.divmod(buckets, self.per_class)
        azimuth, elevation = np.divmod(rest, self.elevations)
        low, high = self.elevation_deg
        if self.equal_area:
            heights = np.sin(np.radians(self.edges()[1]))
            elevation = np.degrees(np.arcsin(np.interp(elevation + within[:, 1], range(len(heights)), heights)))
        else:
            elevation = low + (elevation + within[:, 1]) * (high - low) / self.elevations
        return classes, (azimuth + within[:, 0] - 0.5) * 360 / self.azimuths % 360, elevation

    def prior(self, class_count: int, classes: np.ndarray, views_deg: np.ndarray) -> np.ndarray:
        """Bucket probabilities from observed (azimuth, elevation) rows and their class numbers.

        Classes get equal shares, and one without rows is uniform.
        """
        counts = self.count(class_count, classes, views_deg)
        counts[counts.sum(axis=(1, 2)) == 0] = self.even() if self.equal_area else 1
        shares = counts / counts.sum(axis=(1, 2), keepdims=True)
        floor = self.prior_floor * self.even() if self.equal_area else self.prior_floor / self.per_class
        return ((1 - self.prior_floor) * shares + floor).ravel() / class_count

    def count(
        self, class_count: int, classes: np.ndarray, views_deg: np.ndarray, weights: np.ndarray | float = 1
    ) -> np.ndarray:
        """(classes, azimuths, elevations): the rows in each bucket.

        A row is shared between its nearest buckets; one above or below the grid counts towards the outermost.
        """
        low, high = self.elevation_deg
        azimuth = views_deg[:, 0] * self.azimuths / 360
        elevation = np.clip((views_deg[:, 1] - low) / (high - low) * self.elevations - 0.5, 0, self.elevations - 1)
        counts = np.zeros((class_count, self.azimuths, self.elevations))
        for column in (np.floor(azimuth), np.floor(azimuth) + 1):
            for row in (np.floor(elevation), np.floor(elevation) + 1):
                cell = classes, column.astype(int) % self.azimuths, row.astype(int) % self.elevations
                np.add.at(counts, cell, (1 - abs(azimuth - column)) * (1 - abs(elevation - row)) * weights)
        return counts
