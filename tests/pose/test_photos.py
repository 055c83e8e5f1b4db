import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from raypipe.class_names import class_indices
from raypipe.pose.photos import read_photos, read_view_prior, refuse_shared_images
from renderers.errors import InputError

HEADER = "image,class,azimuth,elevation,tilt,xmin,ymin,xmax,ymax"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "images").mkdir()
    for name, colour in (("a", "red"), ("b", "blue")):
        Image.new("RGB", (60, 40), colour).save(tmp_path / f"images/{name}.bmp")

    def read(*rows, header=HEADER):
        (tmp_path / "photos.csv").write_text("\n".join([header, *rows]))
        return read_photos(tmp_path / "photos.csv", "test")

    return read


def test_a_table_as_people_type_it(read, tmp_path):
    photos = read(
        r"images\a.bmp;Car;360;-90;350;-5;0;70;30,5",
        f"{tmp_path}/images/b.bmp;bus;-90;12,5;-3;;;;",
        "images/a.bmp;car;-1e-20;0;0",
        header="Image;Class;Azimuth;Elevation;Theta;X min;y_min;XMax;ymax",
    )
    assert photos.images == tuple(tmp_path / f"images/{name}.bmp" for name in "aba")
    assert photos.angles_deg.tolist() == [[0, -90, -10], [270, 12.5, -3], [0, 0, 0]]
    np.testing.assert_equal(photos.boxes, [[-5, 0, 70, 30.5], [np.nan] * 4, [np.nan] * 4])
    assert photos.class_indices(["bus", "car"]).tolist() == [1, 0, 1]


def test_images_are_absolute_when_the_table_is_not(read, tmp_path, monkeypatch):
    read("images/a.bmp,car,1,2,3")
    monkeypatch.chdir(tmp_path)
    assert read_photos(Path("photos.csv"), "real").images == (tmp_path / "images/a.bmp",)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("images/c.bmp,car,0,0,0", r"c\.bmp does not exist"),
        ("photos.csv,car,0,0,0", "cannot be read as an image"),
        ("images,car,0,0,0", "cannot be read as an image"),
        ("images/a.bmp,,0,0,0", "class is empty"),
        ("images/a.bmp,car,left,0,0", "azimuth is 'left'"),
        ("images/a.bmp,car,0,0,nan", "tilt is 'nan'"),
        ("images/a.bmp,car,0,90.5,0", "elevation is 90.5"),
        ("images/a.bmp,car,0,-91,0", "elevation is -91"),
        ("images/a.bmp,car,0,0,0,30,0,10,20", "box 30,0,10,20 is empty or inverted"),
        ("images/a.bmp,car,0,0,0,0,9,10,9", "box 0,9,10,9 is empty or inverted"),
        ("images/a.bmp,car,0,0,0,0,40,10,50", "outside the 60 x 40 image"),
        ("images/a.bmp,car,0,0,0,0,0,10,", "partly empty"),
        ("images/a.bmp,car,0,0,0,0.1,0.1,0.9,0.8", "looks like fractions"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(InputError, match=f"photos.csv, line 3: .*{message}"):
        read("images/b.bmp,car,0,0,0", row)


@pytest.mark.parametrize("columns", ["x1,y1,x2,y2", "xmin,ymin,width,height"])
def test_boxes_under_other_names_are_not_ignored(read, columns):
    with pytest.raises(InputError, match="Give boxes as xmin,ymin,xmax,ymax"):
        read("images/a.bmp,car,0,0,0,5,5,20,20", header=f"image,class,azimuth,elevation,tilt,{columns}")


def test_table_boxes_refer_to_the_upright_picture(read, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (60, 40)).save(tmp_path / "phone.jpg", exif=exif)
    assert read("phone.jpg,car,1,2,3,0,45,30,60").boxes.tolist() == [[0, 45, 30, 60]]
    with pytest.raises(InputError, match="outside the 40 x 60 image"):
        read("phone.jpg,car,1,2,3,45,0,60,30")


def test_paths_that_hold_no_photos(tmp_path):
    with pytest.raises(InputError, match="gone does not exist"):
        read_photos(tmp_path / "gone", "test")
    with pytest.raises(InputError, match="is not a PASCAL3D"):
        read_photos(tmp_path, "test")


def test_rows_can_be_taken_and_pickled(read):
    photos = read("images/a.bmp,car,1,0,0", "images/b.bmp,bus,2,0,0")
    for rows in ([1], np.array([False, True]), slice(1, None), range(1, 2)):
        taken = pickle.loads(pickle.dumps(photos.take(rows)))
        assert (taken.images[0].name, taken.classes, taken.angles_deg[0, 0]) == ("b.bmp", ("bus",), 2)
    assert photos.take([]).boxes.shape == (0, 4)


def test_case_counts_only_between_known_classes_that_it_parts():
    assert class_indices(["Ram", "RAM", "ram", "CAR", "bus"], ["RAM", "Ram", "car"]).tolist() == [
        1,
        0,
        -1,
        2,
        -1,
    ]


def test_shared_images_are_refused_under_any_name(read, tmp_path):
    shutil.copy(tmp_path / "images/a.bmp", tmp_path / "copy.bmp")
    test = read("images/a.bmp,car,0,0,0")
    refuse_shared_images(test, read("images/b.bmp,car,0,0,0"), "--real")
    with pytest.raises(InputError, match=r"--val and --test share 1 image.*a\.bmp"):
        refuse_shared_images(test, test, "--val")
    with pytest.raises(InputError, match=r"copy\.bmp, which is the same image as .*a\.bmp"):
        refuse_shared_images(test, read("copy.bmp,car,0,0,0"), "--real")


def test_a_view_prior_ignores_tilt_and_checks_elevation(tmp_path):
    path = tmp_path / "prior.csv"
    path.write_text("class,azimuth,elevation,tilt\ncar,-10,5,?\nbus,360,-3,\n")
    classes, views = read_view_prior(path)
    assert (classes, views.tolist()) == (("car", "bus"), [[350, 5], [0, -3]])
    path.write_text("class,azimuth,elevation\ncar,0,100\n")
    with pytest.raises(InputError, match="line 2: elevation is 100"):
        read_view_prior(path)


def test_a_summary_row_is_not_taken_for_a_class(tmp_path):
    (tmp_path / "prior.csv").write_text("class,azimuth,elevation\ncar,10,5\nTotal,10,5\n")
    with pytest.raises(InputError, match="line 3: 'Total' looks like a summary row"):
        read_view_prior(tmp_path / "prior.csv")


def test_real_tables(data):
    easy = read_photos(data / "pose/pascal3d_photos/easy.csv", "test")
    assert (len(easy), easy.boxes[0].tolist()) == (298, [28, 40, 495, 216])
    refuse_shared_images(easy, read_photos(data / "pose/pascal3d_photos/steer.csv", "val"), "--val")
    cars = read_photos(data / "pose/stanford_cars_3d/photos.csv", "test")
    assert len(cars) == 339 and np.isnan(cars.boxes).all()
    classes, views = read_view_prior(data / "pose/pascal3d_labels/train_views.csv")
    assert (len(set(classes)), views.shape, views[0].tolist()) == (12, (6988, 2), [72.5, -38.1198])
