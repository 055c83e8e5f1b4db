import csv
import io
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

EMPTY = np.zeros((0, 0))


def mat_object(name="car", bbox=(11, 21, 60, 70), view=(30, 10, -5), **fields):
    """One entry of `record.objects`, with a 1-based inclusive box. `fields` replace the usual ones."""
    azimuth, elevation, theta = map(float, view)
    viewpoint = {
        "azimuth_coarse": 15 * round(azimuth / 15),
        "elevation_coarse": 5 * round(elevation / 5),
        "azimuth": azimuth,
        "elevation": elevation,
        "theta": theta,
        "distance": 5.0,
    }
    usual = {"truncated": 0, "occluded": 0, "difficult": 0, "cad_index": 1, "viewpoint": viewpoint}
    return {"class": name, "bbox": np.array(bbox, np.uint16), **usual, **fields}


def labelled_object(row):
    return mat_object(
        row["class"],
        [int(row[edge]) for edge in ("xmin", "ymin", "xmax", "ymax")],
        [row[angle] for angle in ("azimuth", "elevation", "theta")],
        difficult=int(row["difficult"]),
        occluded=int(row["occluded_or_truncated"]),
    )


class ReleaseWriter:
    """Builds a PASCAL3D+ release folder at `root`, an image at a time."""

    object = staticmethod(mat_object)

    def __init__(self, root):
        self.root = root
        self.lists = root / "PASCAL/VOCdevkit/VOC2012/ImageSets/Main"
        self.lists.mkdir(parents=True)
        for split in ("train", "val"):
            (self.lists / f"{split}.txt").touch()
        encoded = io.BytesIO()
        Image.new("L", (500, 500), 128).save(encoded, "JPEG", optimize=True)
        self.grey_jpeg = encoded.getvalue()

    def add(self, image_id, split, objects, source="pascal", image=None):
        """List an image and, as the release does, give each of its classes a file with all its objects.

        `image` is the file's bytes; by default a grey 500 x 500 JPEG that no other image equals.
        """
        suffix = ".jpg" if source == "pascal" else ".JPEG"
        fields = dict.fromkeys(["class", *(field for entry in objects for field in entry)])
        structs = np.empty((1, len(objects)), [(field, object) for field in fields])
        for index, entry in enumerate(objects):
            structs[0, index] = tuple(entry.get(field, EMPTY) for field in fields)
        record = io.BytesIO()
        savemat(record, {"record": {"filename": image_id + suffix, "objects": structs}})
        if source == "pascal":
            self._append(self.lists / f"{split}.txt", f"{image_id}\n".encode())
        for name in {entry["class"] for entry in objects}:
            folder = f"{name}_{source}"
            self._append(self.root / "Annotations" / folder / f"{image_id}.mat", record.getvalue())
            pixels = image or self.grey_jpeg + image_id.encode()
            self._append(self.root / "Images" / folder / f"{image_id}{suffix}", pixels)
            if source == "imagenet":
                for listed in ("train", "val"):
                    line = f"{image_id}\n".encode() if listed == split else b""
                    self._append(self.root / "Image_sets" / f"{folder}_{listed}.txt", line)

    def add_labels(self, table, photos=None, keep=lambda row: True):
        """Add the rows of a table in the form of voc2012_trainval.csv, with images from `photos`."""
        images = defaultdict(list)
        with table.open(newline="") as file:
            for row in filter(keep, csv.DictReader(file)):
                images[row["image_id"], row["split"]].append(labelled_object(row))
        for (image_id, split), objects in images.items():
            image = (photos / f"{image_id}.jpg").read_bytes() if photos else None
            self.add(image_id, split, objects, image=image)

    @staticmethod
    def _append(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)


@pytest.fixture
def release(tmp_path):
    """An empty release: `release.add("2008_000001", "val", [release.object("car")])`, then `release.root`."""
    return ReleaseWriter(tmp_path / "PASCAL3D+_release1.1")


@pytest.fixture(scope="session")
def photo_release(data, tmp_path_factory):
    """The folder of a release made of the 488 real photos and their labels. Do not change it."""
    source = data / "pose/pascal3d_photos"
    writer = ReleaseWriter(tmp_path_factory.mktemp("photos") / "PASCAL3D+_release1.1")
    writer.add_labels(source / "annotations.csv", source / "JPEGImages")
    return writer.root
