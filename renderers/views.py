"""What a renderer is asked for and what it returns. A view's row alone decides its pixels."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from renderers.meshes.packed import PackedMesh

MAX_SIZE = 4096
MESHES_AT_ONCE = 384  # bounds what a long request keeps mapped, or needs on a GPU together
LIGHTS = 3
PALETTE = 8
Samples = Literal[1, 2, 4]

VIEW = np.dtype(
    [
        ("mesh", "i4"),
        ("angles_deg", "f8", 3),  # azimuth, elevation, tilt
        ("distance", "f8"),  # camera to centre, in diagonals of the mesh's bounding box
        ("stretch", "f8", 3),  # scale along the object's axes
        ("margins", "f8", 4),  # left, top, right, bottom, in sides of the tight box; negative cuts in
        ("square", "?"),  # widen the crop to a square, instead of stretching it to one
        ("ambient", "f4", 3),  # linear RGB; 1 shows a surface's own colour
        ("light_direction", "f4", (LIGHTS, 3)),  # unit vectors towards the lights, in the camera frame
        ("light_colour", "f4", (LIGHTS, 3)),
        ("roughness", "f4"),
        ("painted", "?"),  # material m takes entry m % PALETTE below, in place of its own look
        ("palette", "f4", (PALETTE, 3)),  # sRGB, 0 to 1
        ("pattern", "i4", PALETTE),  # a background that multiplies the entry's colour, or -1
        ("background", "i4"),
        ("window", "f4", 4),  # x, y, width, height within the background, 0 to 1; negative width mirrors
    ]
)


def plain_views(count: int) -> np.ndarray:
    """Rows to start from: mesh 0 from the front, tightly cropped, in its own colours under even light."""
    views = np.zeros(count, VIEW)
    views["distance"] = 3
    views["stretch"] = views["ambient"] = views["roughness"] = 1
    views["light_direction"] = (0, 0, 1)
    views["pattern"] = -1
    views["window"] = (0, 0, 1, 1)
    return views


@dataclass(frozen=True)
class Frames:
    """Rendered views. The arrays are NumPy's, or on a GPU expose `__cuda_array_interface__`."""

    images: Any  # (N, size, size, 3) uint8
    coverage: Any  # (N, size, size) uint8: 255 where the object fills the pixel

    @classmethod
    def empty(cls, count: int, size: int) -> "Frames":
        return cls(np.empty((count, size, size, 3), np.uint8), np.empty((count, size, size), np.uint8))

    def on_host(self) -> "Frames":
        if isinstance(self.images, np.ndarray):
            return self
        return Frames(self.images.copy_to_host(), self.coverage.copy_to_host())


class Meshes(Protocol):
    def __getitem__(self, index: int, /) -> PackedMesh: ...


class Renderer(Protocol):
    def render(self, views: np.ndarray) -> Frames:
        """Draw rows of VIEW."""

    def close(self) -> None: ...
