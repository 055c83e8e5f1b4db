import io
import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import savemat

from raypipe.pose.detections import average_precision, match_boxes, score_detections
from renderers.errors import InputError

CLASSES = ["aeroplane", "bicycle", "boat", "bottle", "bus", "car"]
CLASSES += ["chair", "diningtable", "motorbike", "sofa", "train", "tvmonitor"]
BOX, ELSEWHERE = (11, 21, 60, 70), (201, 201, 260, 260)


@pytest.fixture
def detections(tmp_path):
    """Writes one class's file from a list of rows per image, and returns the folder."""
    folder = tmp_path / "detections"
    folder.mkdir()

    def write(*images, name="car", variable="boxes"):
        cells = np.empty((len(images), 1), object)
        for index, rows in enumerate(images):
            cells[index, 0] = np.array(rows, np.float32)
        savemat(folder / f"{name}.mat", {variable: cells})
        return folder

    return write


def always(azimuth, calls=None):
    def predict(images, boxes, classes):
        if calls is not None:
            calls.append(([image.stem for image in images], boxes.tolist(), list(classes)))
        return np.tile([azimuth, 0.0, 0.0], (len(images), 1))

    return predict


def test_avp_is_taken_against_box_recall():
    box_hits, view_hits = np.array([[1, 0, 1, 1, 0], [1, 0, 0, 1, 0]], bool)
    assert average_precision(box_hits, box_hits, 4) == 0.625
    assert average_precision(box_hits, view_hits, 4) == 0.5


def test_a_box_takes_its_best_object_or_nothing():
    objects = np.array([(0, 0, 10, 10), (0, 0, 10, 12), (50, 0, 60, 10)])
    detected = np.array([(0, 0, 10, 9), (0, 0, 10, 10), (50, 0, 54.9, 10), (50, 0, 55, 10)])
    assert match_boxes(detected, objects).tolist() == [0, -1, -1, 2]


def test_the_worked_example_through_files(release, detections):
    release.add("d", "val", [release.object(view=(0, 0, 0), truncated=1)])
    release.add("c", "val", [release.object(view=(180, 0, 0), occluded=1)])
    coarse = {"azimuth_coarse": 20, "elevation_coarse": 0, "azimuth": 180, "distance": 0}
    release.add("b", "val", [release.object(viewpoint=coarse)])
    release.add("a", "val", [release.object(), release.object(bbox=ELSEWHERE, difficult=1)])
    release.add("no_objects", "val", [])
    folder = detections([(*BOX, 5)], [(*BOX, 3)], [(*BOX, 2)], [(*ELSEWHERE, 4)], [(*BOX, -1)])
    calls = []
    scores = score_detections(release.root, folder, ["bus", "Car"], always(0, calls))
    expected = {"ap": 62.5, "avp": pytest.approx({"4": 50, "8": 50, "16": 475 / 12, "24": 475 / 12})}
    assert json.loads(json.dumps(scores)) == {**expected, "detection_per_class": {"Car": expected}}
    assert calls == [(["b", "c", "d"], [[10, 20, 60, 70]] * 3, ["Car"] * 3)]


def test_file_order_decides_which_duplicate_hits(release, detections):
    release.add("a", "val", [release.object()])
    folder = detections([(*BOX, 7, 0.1), (*BOX, 7, 0.9)], variable="dets")
    assert score_detections(release.root, folder, ["car"], always(30))["ap"] == 50


def test_bottles_count_for_ap_but_not_for_avp(release, detections):
    release.add("a", "val", [release.object("car"), release.object("bottle")])
    detections([(*BOX, 1)], name="car_boxes")
    scores = score_detections(release.root, detections([], name="bottle"), CLASSES, always(30))
    assert (scores["ap"], scores["avp"]["24"]) == (50, 100)


def test_an_object_without_a_view_can_only_be_a_box_hit(release, detections):
    release.add("a", "val", [release.object(viewpoint=np.zeros((0, 0)))])
    scores = score_detections(release.root, detections([(*BOX, 1)]), ["car"], always(0))
    assert (scores["ap"], scores["avp"]["4"]) == (100, 0)


def test_nothing_is_predicted_without_a_hit(release, detections):
    release.add("a", "val", [release.object()])
    assert score_detections(release.root, detections([(*ELSEWHERE, 1)]), ["car"], None)["ap"] == 0


def test_a_mirrored_file_is_predicted_upright_and_scored_as_stored(release, detections):
    exif, encoded, calls = Image.Exif(), io.BytesIO(), []
    exif[ExifTags.Base.Orientation] = 2
    Image.new("L", (100, 80)).save(encoded, "JPEG", exif=exif)
    release.add("a", "val", [release.object()], image=encoded.getvalue())
    scores = score_detections(release.root, detections([(*BOX, 1)]), ["car"], always(330, calls))
    assert (scores["avp"]["24"], calls[0][1]) == (100, [[40, 20, 90, 70]])


@pytest.fixture
def table(tmp_path):
    Image.new("RGB", (50, 40)).save(tmp_path / "b.png")
    (tmp_path / "photos.csv").write_text("image,class,azimuth,elevation,tilt\nb.png,car,90,0,0\n")
    return tmp_path / "photos.csv"


def test_a_table_is_scored_on_its_own_images(table, detections):
    folder = detections([(*BOX, 9)], [(1, 1, 25, 40, 1)])
    (folder / "ids.txt").write_text("a\nb\n")
    scores = score_detections(table, folder, ["car"], always(100))
    assert (scores["ap"], scores["avp"]) == (100, {"4": 100, "8": 100, "16": 100, "24": 0})


@pytest.mark.parametrize(
    ("ids", "rows", "options", "message"),
    [
        (None, [], {}, r"0 files named \*ids.txt"),
        ("a", [], {}, "such as b, are not in the image list"),
        ("b\nb", [], {}, "lists b twice"),
        ("a\nb", [], {}, "has 1 cells, but the image list has 2"),
        ("b", [], {"name": "bus"}, "no detections for the class 'car'"),
        ("b", [], {"variable": "other"}, "no cell array named boxes"),
        ("b", [BOX], {}, r"cell 1 \(b\) must hold"),
        ("b", [(*BOX, np.nan)], {}, r"cell 1 \(b\) must hold"),
    ],
)
def test_unusable_detections_name_the_cause(table, detections, ids, rows, options, message):
    folder = detections(rows, **options)
    if ids:
        (folder / "ids.txt").write_text(ids)
    with pytest.raises(InputError, match=message):
        score_detections(table, folder, ["car"], always(0))


def test_photos_that_cannot_be_matched_are_refused(table, detections):
    folder = detections([])
    (folder / "ids.txt").write_text("b")
    with pytest.raises(InputError, match="no object of the classes bus"):
        score_detections(table, folder, ["bus"], always(0))
    shutil.copy(table.with_name("b.png"), table.with_name("b.jpg"))
    table.write_text(table.read_text() + "b.jpg,car,0,0,0\n")
    with pytest.raises(InputError, match="share the id 'b'"):
        score_detections(table, folder, ["car"], always(0))


def test_the_rcnn_detections_score_their_published_ap(release, data):
    folder = data / "pose/rcnn_detections"
    labels = data / "pose/pascal3d_labels/voc2012_trainval.csv"
    release.add_labels(labels, keep=lambda row: row["split"] == "val")
    shutil.copyfile(folder / "voc2012_val_ids.txt", release.lists / "val.txt")
    scores = score_detections(release.root, folder, CLASSES, always(0))
    assert len(scores["detection_per_class"]) == 12
    assert scores["ap"] == pytest.approx(52.8, abs=0.05)
    assert scores["ap"] > scores["avp"]["4"] > scores["avp"]["24"] > 0
