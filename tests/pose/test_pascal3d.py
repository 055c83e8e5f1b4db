import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import savemat

from raypipe.pose.crops import read_crops
from raypipe.pose.pascal3d import read_objects
from raypipe.pose.photos import read_photos, refuse_shared_images
from renderers.errors import InputError

EMPTY = np.zeros((0, 0))
COARSE = {"azimuth_coarse": np.uint8(45), "elevation_coarse": np.uint8(10)}


def jpeg(image, **options):
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", **options)
    return encoded.getvalue()


def objects_of(photos):
    rows = zip(photos.images, photos.classes, photos.boxes.tolist(), photos.angles_deg.tolist(), strict=True)
    return sorted((image.stem, *rest) for image, *rest in rows)


def test_a_release_of_real_labels_gives_the_same_objects_as_their_table(photo_release, data):
    table = read_photos(data / "pose/pascal3d_photos/easy.csv", "test")
    annotated = table.take(table.angles_deg.any(axis=1))
    assert objects_of(read_photos(photo_release, "test")) == objects_of(annotated)


def test_each_object_counts_once_and_each_image_has_one_path(release):
    cars = [release.object("car", view=(azimuth, 5, 0)) for azimuth in (10, 360)]
    release.add("a", "val", [cars[0], release.object("bus", bbox=(0, 1, 600, 30)), cars[1]])
    release.add("b", "val", [release.object("car")])
    photos = read_photos(release.root.parent, "test")
    assert objects_of(photos) == [
        ("a", "bus", [-1, 0, 600, 30], [30, 10, -5]),
        ("a", "car", [10, 20, 60, 70], [0, 5, 0]),
        ("a", "car", [10, 20, 60, 70], [10, 5, 0]),
        ("b", "car", [10, 20, 60, 70], [30, 10, -5]),
    ]
    assert len(set(photos.images)) == 2


@pytest.mark.parametrize(
    ("viewpoint", "expected"),
    [
        (COARSE, [45, 10, 0]),
        ({**COARSE, "azimuth": EMPTY, "elevation": EMPTY, "theta": EMPTY, "distance": EMPTY}, [45, 10, 0]),
        ({**COARSE, "azimuth": 0, "elevation": 0, "theta": 0, "distance": 0}, [45, 10, 0]),
        ({**COARSE, "azimuth": np.uint8(50), "elevation": np.int8(-3)}, [50, -3, 0]),
        ({**COARSE, "azimuth": 0, "elevation": 0, "theta": 2, "distance": 4}, [0, 0, 2]),
    ],
)
def test_incomplete_viewpoints(release, viewpoint, expected):
    release.add("a", "val", [release.object(viewpoint=viewpoint)])
    assert read_photos(release.root, "test").angles_deg.tolist() == [expected]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"viewpoint": EMPTY, "cad_index": EMPTY}, "viewpoint"),
        ({"viewpoint": {"distance": 0}}, "viewpoint"),
        ({"view": (0, 0, 0)}, "viewpoint"),
        ({"bbox": (50, 10, 20, 40)}, "usable box"),
        ({"bbox": (10, 40, 20, 40)}, "usable box"),
        ({"bbox": (501, 10, 520, 40)}, "usable box"),
        ({"bbox": ()}, "usable box"),
    ],
)
def test_unusable_objects_are_skipped_and_named(release, caplog, fields, reason):
    release.add("a", "val", [release.object(**fields), release.object()])
    release.add("b", "val", [release.object(**fields)])
    assert len(read_photos(release.root, "test")) == 1
    assert f"2 PASCAL3D+ entries that have no {reason}: car_pascal/a.mat, car_pascal/b.mat" in caplog.text


def test_roles_split_the_release_by_image(release):
    hard = [release.object(**{flag: 1}) for flag in ("truncated", "occluded", "difficult")]
    release.add("scored", "val", [*hard, release.object()])
    for number in range(30):
        release.add(f"2008_{number:06}", "train", [*hard, release.object("bus")])
    for split in ("train", "val"):
        release.add(f"n_{split}", split, [release.object()], source="imagenet")
    real, val, test = (read_photos(release.root, role) for role in ("real", "val", "test"))
    assert [image.name for image in test.images] == ["scored.jpg"]
    assert sorted({image.stem for image in val.images}) == ["2008_000002", "2008_000003", "2008_000014"]
    assert (len(val), len(real)) == (4 * 3, 4 * 27 + 2)
    assert [image.name for image in real.images[-2:]] == ["n_train.JPEG", "n_val.JPEG"]
    refuse_shared_images(val, real, "--real")


def test_a_copy_of_a_test_image_is_not_trained_on(release, caplog):
    for image_id, source, shade in (
        ("scored", "pascal", 0),
        ("copy", "imagenet", 0),
        ("own", "imagenet", 99),
    ):
        release.add(image_id, "val", [release.object()], source, jpeg(Image.new("L", (80, 80), shade)))
    assert [image.stem for image in read_photos(release.root, "real").images] == ["own"]
    assert "copies of VOC val images: copy.JPEG" in caplog.text


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_grey_and_cmyk_images(release, mode):
    release.add("a", "val", [release.object()], image=jpeg(Image.new("L", (80, 80), 200).convert(mode)))
    photos = read_photos(release.root, "test")
    np.testing.assert_allclose(read_crops(photos.images, photos.boxes, 4), 200, atol=2)


def test_labels_stay_on_their_stored_pixels_under_an_exif_turn(release):
    stored, exif = Image.new("L", (200, 80)), Image.Exif()
    stored.paste(255, (144, 16, 192, 48))
    exif[ExifTags.Base.Orientation] = 6
    release.add("a", "val", [release.object(bbox=(145, 17, 192, 48))], image=jpeg(stored, exif=exif))
    photos = read_photos(release.root, "test")
    assert read_crops(photos.images, photos.boxes, 8).min() > 250
    assert photos.angles_deg.tolist() == [[30, 10, -95]]


def test_an_image_is_also_found_in_the_voc_folder(release):
    release.add("a", "val", [release.object()])
    folder = (release.root / "Images/car_pascal").rename(release.lists.parents[1] / "JPEGImages")
    assert read_photos(release.root, "test").images == (folder / "a.jpg",)


def test_a_listed_image_without_annotation_is_named(release, caplog):
    release.add("a", "val", [release.object()])
    (release.lists / "car_val.txt").write_text("a  1\nabsent -1\nlost  1\n")
    assert len(read_photos(release.root, "test")) == 1
    assert "have no .mat: lost\n" in caplog.text


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("a.jpg", lambda path: path.unlink(), "does not exist"),
        ("val.txt", lambda path: path.unlink(), "image list cannot be read"),
        ("a.mat", lambda path: path.write_bytes(path.read_bytes()[:300]), "cannot be read as a MATLAB"),
        ("a.mat", lambda path: savemat(path, {"other": 1}), "no record.objects"),
        ("a.mat", lambda path: savemat(path, {"record": {"objects": {"bbox": 1}}}), "malformed"),
    ],
)
def test_a_damaged_release_names_the_file(release, file, damage, message):
    release.add("a", "val", [release.object()])
    damage(next(release.root.rglob(file)))
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        read_photos(release.root, "test")


def test_an_empty_role_is_refused(release):
    release.add("a", "val", [release.object()])
    with pytest.raises(InputError, match="no labelled objects for --real"):
        read_photos(release.root, "real")


def test_a_record_written_by_matlab(data):
    (drone,) = read_objects(data / "pose/objectnet3d_record/demo.mat", "drones")
    assert drone.box.tolist() == [16, 72, 478, 375]
    assert drone.angles_deg == pytest.approx([-2, 16, -0.52092])
    assert (drone.truncated, drone.occluded, drone.difficult) == (False, True, False)
