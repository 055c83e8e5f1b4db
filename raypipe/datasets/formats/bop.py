"""BOP's scene-wise format. As it asks, lengths are millimetres, and models are centred with +Z up."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.datasets.formats.writer import Writer, Written, npy, png
from raypipe.datasets.labels import intrinsic_matrix, to_own_coordinates
from raypipe.datasets.samples import Instance, Sample
from renderers.camera import rotation
from renderers.meshes.axes import ROUND, Symmetry
from renderers.staging import Box

DEEPEST = 65535


class Bop(Writer):
    def names(self) -> tuple[str, ...]:
        return ("train", "models", "camera.json", "dataset_info.json")

    def write(self, part: int, samples: Iterable[Sample]) -> Written:
        settings, scene = self.inputs.settings, f"train/{part:06d}"
        folder = self.out / scene
        for name in ("rgb", "mask", "mask_visib", *settings.written_layers):
            (folder / name).mkdir(parents=True, exist_ok=True)
        cameras, poses, details = {}, {}, {}
        for number, sample in enumerate(samples):
            stem, depth = f"{number:06d}", sample.layer("depth")
            step = float(depth.max()) / DEEPEST or 1.0
            (folder / f"rgb/{stem}.png").write_bytes(png(sample.image))
            levels = np.maximum(np.rint(depth / step), depth > 0).astype(np.uint16)
            (folder / f"depth/{stem}.png").write_bytes(png(levels))
            for name in settings.written_layers[1:]:
                (folder / f"{name}/{stem}.npy").write_bytes(npy(sample.layer(name)))
            cameras[number] = {"cam_K": intrinsic_matrix(sample.camera), "depth_scale": step * settings.unit_mm}
            poses[number] = [self._pose(each) for each in sample.objects]
            details[number] = [
                _write_masks(folder, f"{stem}_{index:06d}.png", sample, each)
                for index, each in enumerate(sample.objects)
            ]
            yield f"{scene}/rgb/{stem}.png", sample
        for name, content in (("camera", cameras), ("gt", poses), ("gt_info", details)):
            (folder / f"scene_{name}.json").write_text(json.dumps(content))

    def _pose(self, each: Instance) -> dict[str, Any]:
        return {
            "obj_id": int(each.placed.view["mesh"]) + 1,
            "cam_R_m2c": each.placed.rotation.ravel().tolist(),
            "cam_t_m2c": (each.placed.position * self.inputs.settings.unit_mm).tolist(),
        }

    def finish(self, parts: int) -> None:
        settings, meshes = self.inputs.settings, self.inputs.scene.meshes
        (self.out / "models").mkdir(exist_ok=True)
        symmetries = meshes.symmetries()
        models = {index + 1: self._write_model(index, symmetries[kind]) for index, kind in enumerate(meshes.class_of)}
        (self.out / "models/models_info.json").write_text(json.dumps(models))

        first = json.loads((self.out / "train/000000/scene_camera.json").read_text())["0"]
        width, height = settings.frame.size if settings.frame else (settings.size, settings.size)
        camera = {name: first["cam_K"][cell] for name, cell in (("fx", 0), ("fy", 4), ("cx", 2), ("cy", 5))}
        camera |= {"width": width, "height": height, "depth_scale": first["depth_scale"]}
        (self.out / "camera.json").write_text(json.dumps(camera))
        about = {"name": "raypipe", "description": "Rendered by raypipe", "splits": ["train"]}
        (self.out / "dataset_info.json").write_text(json.dumps(about))

    def _write_model(self, index: int, symmetry: Symmetry) -> dict[str, Any]:
        import trimesh
        from scipy.spatial.distance import cdist

        meshes = self.inputs.scene.meshes
        mesh, scale = meshes[index], meshes[index].placement[3] * self.inputs.settings.unit_mm
        model = trimesh.Trimesh(mesh.vertices * scale, mesh.faces, process=False)
        model.export(self.out / f"models/obj_{index + 1:06d}.ply", encoding="ascii", vertex_normal=True)
        hull, (low, high) = mesh.hull * scale, model.bounds
        return {
            "diameter": max(cdist(hull[start : start + 256], hull[start:]).max() for start in range(0, len(hull), 256)),
            **{f"min_{axis}": value for axis, value in zip("xyz", low, strict=True)},
            **{f"size_{axis}": value for axis, value in zip("xyz", high - low, strict=True)},
            "class": meshes.classes[meshes.class_of[index]],
            "mesh": meshes.names[index],
            "model_to_mesh": (to_own_coordinates(meshes, index) / (scale, scale, scale, 1)).ravel().tolist(),
            **_symmetries(symmetry, model.centroid),
        }


def _write_masks(folder: Path, name: str, sample: Sample, each: Instance) -> dict[str, Any]:
    """Returns the object's entry in scene_gt_info.json."""
    assert each.silhouette
    whole, sighting = each.silhouette.within(sample.camera) > 0, each.sighting
    (folder / "mask" / name).write_bytes(png(whole * np.uint8(255)))
    (folder / "mask_visib" / name).write_bytes(png((sample.instances == each.labels["instance"]) * np.uint8(255)))
    return {
        "bbox_obj": _corner_and_size(sighting.full_box),
        "bbox_visib": _corner_and_size(sighting.box),
        "px_count_all": sighting.full_pixels,
        "px_count_valid": int(np.count_nonzero(whole)),
        "px_count_visib": sighting.pixels,
        "visib_fract": each.labels["visible"],
    }


def _corner_and_size(box: Box | None) -> list[int]:
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]] if box else [-1] * 4


def _symmetries(symmetry: Symmetry, centroid: np.ndarray) -> dict[str, list]:
    """Their axes pass through the surface's centroid, which for an odd order is not the middle of its box."""
    turns = 1 if symmetry.turns == ROUND else symmetry.turns
    flips = [np.eye(3), np.diag([-1, 1, -1])][: 1 + symmetry.flips]
    moves = np.tile(np.eye(4), (turns * len(flips), 1, 1))
    moves[:, :3, :3] = [rotation(0, 90, 360 * turn / turns) @ flip for flip in flips for turn in range(turns)]
    moves[:, :3, 3] = centroid - moves[:, :3, :3] @ centroid
    found: dict[str, list] = {
        "symmetries_discrete": moves[1:].reshape(-1, 16).tolist(),
        "symmetries_continuous": [{"axis": [0, 0, 1], "offset": centroid.tolist()}] * (symmetry.turns == ROUND),
    }
    return {name: entries for name, entries in found.items() if entries}
