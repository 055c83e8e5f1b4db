"""Where a whole frame's objects and distractors are. It depends on the seed and the frame's number alone."""

from dataclasses import replace

import numpy as np

from raypipe.datasets.inputs import DatasetInputs
from raypipe.datasets.settings import FrameSettings
from raypipe.pose.dataset import plan_views
from raypipe.pose.planner import ViewPlanner
from raypipe.randomness import Stream, uniforms
from renderers.camera import rotation
from renderers.meshes import clutter
from renderers.staging import TO_OPENCV, Pinhole, Placed

BORDER = 0.08  # centres keep this share of the frame from each edge
DISTRACTOR_SIZE = (0.4, 1.0)  # relative to one of the frame's objects
PLACES, DISTRACTOR_LOOKS = Stream.AUGMENT, Stream.TEST  # streams that a dataset has no other use for


def arrange(inputs: DatasetInputs, planner: ViewPlanner, frame: FrameSettings, number: int) -> list[Placed]:
    """The objects and then the distractors, under the first one's lights. No two bounding spheres overlap."""
    scene, camera, total = inputs.scene, frame.camera(), frame.objects + frame.distractors
    labelled = plan_views(scene, planner, inputs.settings, number * frame.objects, frame.objects)
    unlabelled = planner.plan(DISTRACTOR_LOOKS, number * frame.distractors, np.zeros(frame.distractors, np.int64))
    views, dice = (
        np.concatenate([labelled, unlabelled]),
        uniforms(scene.settings.seed, PLACES, number * total, total, 8),
    )
    lights = views["light_direction"][0] * TO_OPENCV.T
    views["ambient"], views["light_colour"] = views["ambient"][0], views["light_colour"][0]

    placed: list[Placed] = []
    for index, (view, die) in enumerate(zip(views, dice, strict=True)):
        if index < frame.objects:
            mesh = scene.meshes[int(view["mesh"])]
            own = diagonal = float(mesh.placement[3])
        else:
            pool = inputs.distractors
            mesh = pool[int(die[3] * len(pool))] if pool else clutter.solid(int(die[3] * clutter.SOLIDS))
            view["painted"] = mesh.plain
            view["angles_deg"] = 360 * die[4], np.degrees(np.arcsin(2 * die[5] - 1)), 360 * die[6]
            own = placed[index % frame.objects].diagonal
            diagonal = own * _between(DISTRACTOR_SIZE, die[7])
        ray = _ray(camera, die[:2])
        aim = _aim(ray)
        view["light_direction"] = lights @ aim * TO_OPENCV.T
        new = Placed(mesh, view, aim @ (TO_OPENCV * rotation(*view["angles_deg"])), ray, diagonal)
        filling = own * camera.focal.mean() / min(frame.size) / _between(frame.fill, die[2])
        distance = _between(frame.distance, die[2]) if frame.distance else filling
        view["distance"] = _clear_of(placed, ray, distance, new.radius) / diagonal
        placed.append(replace(new, position=ray * view["distance"] * diagonal))
    return placed


def _between(limits: tuple[float, float], share: float) -> float:
    return limits[0] + (limits[1] - limits[0]) * share


def _ray(camera: Pinhole, shares: np.ndarray) -> np.ndarray:
    pixel = (BORDER + (1 - 2 * BORDER) * shares) * (camera.width, camera.height)
    ray = np.append((pixel - camera.centre) / camera.focal, 1)
    return ray / np.linalg.norm(ray)


def _aim(ray: np.ndarray) -> np.ndarray:
    """The least rotation that carries the camera's axis to a unit ray."""
    x, y, z = ray
    skew = np.array([[0, 0, x], [0, 0, y], [-x, -y, 0]])
    return np.eye(3) + skew + skew @ skew / (1 + z)


def _clear_of(others: list[Placed], ray: np.ndarray, distance: float, radius: float) -> float:
    """The first place along the ray, from `distance` on, that has room for a sphere."""
    taken = []
    for other in others:
        along = other.position @ ray
        squared = (radius + other.radius) ** 2 - other.position @ other.position + along**2
        if squared > 0:
            taken.append((along - squared**0.5, along + squared**0.5))
    for near, far in sorted(taken):
        if near < distance < far:
            distance = far
    return distance
