"""From a sample's number to its picture, layers and labels."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from raypipe.datasets.arranging import arrange
from raypipe.datasets.inputs import DatasetInputs
from raypipe.datasets.labels import Labels, Sighting, bounding_box, describe, to_own_coordinates
from raypipe.pose.dataset import plan_views
from renderers.framing import frame
from renderers.geometry import Geometry
from renderers.staging import BEYOND, TO_OPENCV, Pinhole, Placed, Silhouette, Stage, back_to_front

BATCH_PIXELS = 1 << 22
NO_COORDINATES = np.zeros((3, 4))


@dataclass(frozen=True)
class Instance:
    labels: Labels
    placed: Placed
    sighting: Sighting
    silhouette: Silhouette | None  # wherever there are geometry layers


@dataclass(frozen=True)
class Sample:
    number: int
    camera: Pinhole
    image: np.ndarray  # (H, W, 3) uint8
    instances: np.ndarray  # (H, W) uint8: the `instance` that each pixel shows, or 0
    geometry: Geometry | None
    objects: list[Instance]

    def layer(self, name: str) -> np.ndarray:
        if name == "mask":
            return (self.instances > 0) * np.uint8(255)
        return self.instances if name == "instances" else getattr(self.geometry, name)


class Studio:
    def __init__(self, inputs: DatasetInputs) -> None:
        self._inputs, self._settings, self._scene = inputs, inputs.settings, inputs.scene
        self._planner, whole = inputs.scene.planner(), inputs.settings.frame
        size = max(whole.size) if whole else self._settings.size
        self._stage = Stage(self._scene.backgrounds, size, self._settings.antialiasing)

    def draw(self, numbers: range) -> Iterator[Sample]:
        whole = self._settings.frame
        if whole is None:
            yield from self._crops(numbers)
            return
        for number in numbers:
            camera, placed = whole.camera(), arrange(self._inputs, self._planner, whole, number)
            image = self._stage.paint(camera, placed, self._scene.backgrounds.window(placed[0].view, *whole.size))
            yield self._traced(number, camera, image, placed, whole.objects)

    def _crops(self, numbers: range) -> Iterator[Sample]:
        size, step = self._settings.size, min(256, max(1, BATCH_PIXELS // self._settings.pixels))
        with closing(self._scene.renderer(size)) as renderer:
            for start in numbers[::step]:
                views = plan_views(self._scene, self._planner, self._settings, start, min(step, numbers.stop - start))
                meshes = [self._scene.meshes[index] for index in views["mesh"].tolist()]
                drawn, cameras = renderer.render(views), frame(views, meshes, size)
                for row, (view, mesh) in enumerate(zip(views, meshes, strict=True)):
                    camera, diagonal = Pinhole(size, size, cameras.focal[row], cameras.centre[row]), mesh.placement[3]
                    position = np.array([0, 0, view["distance"] * diagonal])
                    placed = Placed(mesh, view, TO_OPENCV * cameras.rotation[row], position, diagonal)
                    if self._settings.has_geometry:
                        yield self._traced(start + row, camera, drawn.images[row], [placed], 1)
                    else:
                        yield self._covered(start + row, camera, drawn.images[row], placed, drawn.coverage[row] > 127)

    def _covered(self, number: int, camera: Pinhole, image: np.ndarray, placed: Placed, mask: np.ndarray) -> Sample:
        """A crop whose mask comes from the picture's own samples, which spares most crops a second pass."""
        box, pixels = bounding_box(mask), int(np.count_nonzero(mask))
        sighting = Sighting(box, box, pixels, pixels)
        left, top, right, bottom = placed.window(camera, BEYOND)
        if min(left, top) < 0 or max(right, bottom) > camera.width:
            whole = self._stage.trace(camera, placed)
            outside = int(np.count_nonzero(whole.faces) - np.count_nonzero(whole.within(camera)))
            if outside:
                sighting = Sighting(box, bounding_box(whole.faces > 0, left, top), pixels, pixels + outside)
        found = self._instance(number, 1, camera, placed, sighting, None)
        return Sample(number, camera, image, mask.view(np.uint8), None, [found])

    def _traced(self, number: int, camera: Pinhole, image: np.ndarray, placed: list[Placed], labelled: int) -> Sample:
        """Every layer shows what lies at each pixel's centre. Objects from `labelled` on are distractors."""
        silhouettes = [self._stage.trace(camera, each) for each in placed]
        instances = np.zeros(image.shape[:2], np.uint8)
        geometry = Geometry.empty(camera) if self._settings.has_geometry else None
        for index in back_to_front(placed):
            faces, each = silhouettes[index].within(camera), placed[index]
            np.copyto(instances, index + 1 if index < labelled else 0, where=faces > 0)
            if geometry:
                mesh = int(each.view["mesh"])
                own = to_own_coordinates(self._scene.meshes, mesh) if index < labelled else NO_COORDINATES
                geometry.add(camera, each, faces, own)
        found = []
        for instance, whole in enumerate(silhouettes[:labelled], start=1):
            mask, full_mask = instances == instance, whole.faces > 0
            boxes = bounding_box(mask), bounding_box(full_mask, whole.left, whole.top)
            sighting = Sighting(*boxes, int(np.count_nonzero(mask)), int(np.count_nonzero(full_mask)))
            if self._settings.frame and not _has_box(sighting):
                instances[mask] = 0
            else:
                found.append(self._instance(number, instance, camera, placed[instance - 1], sighting, whole))
        return Sample(number, camera, image, instances, geometry, found)

    def _instance(
        self, number: int, instance: int, camera: Pinhole, placed: Placed, sighting: Sighting, whole: Silhouette | None
    ) -> Instance:
        labels = {"sample": number, "instance": instance} | describe(self._scene.meshes, camera, placed, sighting)
        return Instance(labels if _has_box(sighting) else labels | {"box": None}, placed, sighting, whole)


def _has_box(sighting: Sighting) -> bool:
    """A photo table would take the box of the first pixel alone for fractions of the image."""
    return sighting.box is not None and max(sighting.box) > 1
