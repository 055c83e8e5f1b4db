"""Objects anywhere before any pinhole camera, on a CPU. Each is drawn in its own window, from back to front.

The camera's frame is OpenCV's: x right, y down, z forward. The first pixel's centre is at (0.5, 0.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from renderers.backgrounds import Backgrounds
from renderers.framing import NEAR
from renderers.meshes.packed import PackedMesh
from renderers.raster.cpu import CpuRasteriser
from renderers.raster.shots import SHOT, aim_shots, prepare_shots
from renderers.views import Samples

TO_OPENCV = np.array([[1.0], [-1.0], [-1.0]])  # times a rotation of `renderers.camera`
BEYOND = 1  # a silhouette is followed for this many frames past each edge

Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True)
class Pinhole:
    width: int
    height: int
    focal: np.ndarray  # (2,) pixels
    centre: np.ndarray


@dataclass(frozen=True)
class Placed:
    """A mesh before the camera. Its row of VIEW gives its stretch and looks, and its lights as seen head on."""

    mesh: PackedMesh
    view: np.void
    rotation: np.ndarray  # object frame to camera
    position: np.ndarray  # of its centre, in the scene's units
    diagonal: float  # in those units

    @property
    def radius(self) -> float:
        return self.diagonal * self.view["stretch"].max() / 2

    @cached_property
    def pose(self) -> np.ndarray:
        """(3, 4), from the packed mesh to the camera, in diagonals."""
        return np.column_stack([self.rotation * self.view["stretch"], self.position / self.diagonal])

    @cached_property
    def hull(self) -> np.ndarray:
        """(3, N), before the camera, in diagonals."""
        return self.pose[:, :3] @ self.mesh.hull.T + self.pose[:, 3:]

    def window(self, camera: Pinhole, beyond: int) -> Box:
        """Whole pixels that hold all of the object that is within `beyond` frames of the camera's own."""
        size = np.array([camera.width, camera.height])
        low, high = -beyond * size, (1 + beyond) * size
        if self.hull[2].min() > NEAR:
            pixels = camera.focal[:, None] * self.hull[:2] / self.hull[2] + camera.centre[:, None]
            low, high = np.clip([np.floor(pixels.min(axis=1)), np.ceil(pixels.max(axis=1))], low, high)
        return int(low[0]), int(low[1]), int(high[0]), int(high[1])


@dataclass(frozen=True)
class Silhouette:
    """The face + 1, or 0, that an object alone shows at the centre of each pixel of a window."""

    faces: np.ndarray
    left: int
    top: int

    def within(self, camera: Pinhole) -> np.ndarray:
        """The same for the camera's frame."""
        faces = np.zeros((camera.height, camera.width), np.int32)
        left, top = max(self.left, 0), max(self.top, 0)
        inside = self.faces[top - self.top :, left - self.left :]
        target = faces[top : top + inside.shape[0], left : left + inside.shape[1]]
        target[:] = inside[: target.shape[0], : target.shape[1]]
        return faces


def back_to_front(objects: Sequence[Placed]) -> list[int]:
    """Where bounding spheres do not overlap, their order by the camera's power to them holds along every ray."""
    return sorted(range(len(objects)), key=lambda i: objects[i].radius ** 2 - objects[i].position @ objects[i].position)


class Stage:
    """For cameras whose frames are at most `size` pixels a side."""

    def __init__(self, backgrounds: Backgrounds, size: int, samples: Samples) -> None:
        self._painter, self._samples = CpuRasteriser([], backgrounds, size, samples), samples
        self._tracer = CpuRasteriser([], backgrounds, size * (1 + 2 * BEYOND), 1)
        self._first_texel = backgrounds.texels[:1].view(np.uint8)[:3].astype(np.float32)

    def paint(self, camera: Pinhole, objects: Sequence[Placed], behind: np.ndarray) -> np.ndarray:
        """A copy of the picture `behind` with the objects on it. Their bounding spheres must not overlap."""
        image = behind.copy()
        for placed in (objects[index] for index in back_to_front(objects)):
            left, top, right, bottom = placed.window(camera, 0)
            if left == right or top == bottom:
                continue
            size, part = max(right - left, bottom - top), np.s_[: bottom - top, : right - left]
            shots = prepare_shots(np.array([placed.view]), [placed.mesh.hull], size, self._samples)
            shots["backdrop"] = shots["backdrop_log_side"] = 0  # one known colour, which is taken out again
            drawn, covered = self._painter.draw(
                _aimed(shots, placed, camera, left, top, self._samples), placed.mesh, size
            )
            window, drawn, covered = image[top:bottom, left:right], drawn[part], covered[part]
            edge = np.nonzero((covered > 0) & (covered < 255))
            blended = drawn[edge] + (1 - covered[edge][:, None] / 255) * (window[edge] - self._first_texel)
            np.copyto(window, drawn, where=(covered == 255)[..., None])
            window[edge] = np.clip(np.rint(blended), 0, 255)
        return image

    def trace(self, camera: Pinhole, placed: Placed) -> Silhouette:
        left, top, right, bottom = placed.window(camera, BEYOND)
        shot = _aimed(np.zeros(1, SHOT), placed, camera, left, top, 1)
        return Silhouette(self._tracer.trace(shot, placed.mesh, right - left, bottom - top), left, top)


def _aimed(shots: np.ndarray, placed: Placed, camera: Pinhole, left: int, top: int, samples: Samples) -> np.void:
    nearest = placed.hull[2].min(keepdims=True)
    aim_shots(shots, placed.pose[None], camera.focal[None], camera.centre[None] - (left, top), nearest, samples)
    return shots[0]
