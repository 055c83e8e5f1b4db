"""The folder format, with COCO's instance annotations."""

import json
from collections.abc import Iterable

import numpy as np

from raypipe.datasets.formats.folder import Folder
from raypipe.datasets.formats.writer import UNFINISHED, Written
from raypipe.datasets.samples import Sample

ANNOTATIONS = "annotations.json"


class Coco(Folder):
    def names(self) -> tuple[str, ...]:
        return (*super().names(), ANNOTATIONS)

    def write(self, part: int, samples: Iterable[Sample]) -> Written:
        images: list[dict] = []
        annotations: list[dict] = []
        for name, sample in super().write(part, samples):
            size = {"width": sample.camera.width, "height": sample.camera.height}
            images.append({"id": sample.number, "file_name": name.removeprefix("images/"), **size})
            annotations += self._annotations(sample)
            yield name, sample
        for section, entries in (("images", images), ("annotations", annotations)):
            self.scratch(part, section).write_text(json.dumps(entries, separators=(",", ":"))[1:-1])

    def _annotations(self, sample: Sample) -> Iterable[dict]:
        frame, class_of = self.inputs.settings.frame, self.inputs.scene.meshes.class_of
        for each in sample.objects:
            if each.sighting.box:
                (left, top, right, bottom), instance = each.sighting.box, each.labels["instance"]
                yield {
                    "id": sample.number * (frame.objects if frame else 1) + instance,
                    "image_id": sample.number,
                    "category_id": int(class_of[each.placed.view["mesh"]]) + 1,
                    "bbox": [left, top, right - left, bottom - top],
                    "area": each.sighting.pixels,
                    "iscrowd": 0,
                    "segmentation": _run_lengths(sample.instances == instance),
                    "attributes": each.labels,
                }

    def finish(self, parts: int) -> None:
        classes = enumerate(self.inputs.scene.meshes.classes, start=1)
        categories = [{"id": number, "name": name, "supercategory": "object"} for number, name in classes]
        head = {"info": {"description": "Rendered by raypipe"}, "licenses": [], "categories": categories}
        joined = self.out / UNFINISHED / ANNOTATIONS
        with joined.open("w") as file:
            file.write(json.dumps(head)[:-1])
            for section in ("images", "annotations"):
                file.write(f', "{section}": [')
                texts = filter(None, (self.scratch(part, section).read_text() for part in range(parts)))
                file.writelines("," * (index > 0) + text for index, text in enumerate(texts))
                file.write("]")
            file.write("}\n")
        joined.replace(self.out / ANNOTATIONS)


def _run_lengths(mask: np.ndarray) -> dict:
    """Down the columns, starting with a run of zeros."""
    flat = mask.ravel("F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": mask.shape, "counts": np.diff(changes, prepend=0, append=flat.size).tolist()}
