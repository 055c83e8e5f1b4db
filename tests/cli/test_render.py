import numpy as np
import pytest
import trimesh
from PIL import Image

from raypipe import SyntheticViews
from raypipe.pose.photos import read_photos
from raypipe.tables import read_table
from renderers.camera import project, rotation

EXTENTS = np.array([1.0, 2.0, 3.0])


@pytest.fixture
def parts(tmp_path):
    folder = tmp_path / "my parts"
    folder.mkdir()
    trimesh.creation.box(EXTENTS).export(folder / "=brick.STL", "stl")
    return folder


@pytest.mark.parametrize("backend", ["raster", "pyrender"])
def test_labels_describe_the_images_and_masks(raypipe, parts, tmp_path, backend, request):
    if backend == "pyrender":
        request.getfixturevalue("egl")
    options = (
        "--count",
        5,
        "--size",
        64,
        "--elevation",
        20,
        "--up",
        "+z",
        "--front",
        "-y",
        "--renderer",
        backend,
    )
    done = raypipe("render", parts, "--out", tmp_path / "out", *options)
    labels = tmp_path / "out" / "labels.csv"
    assert (done.code, done.out) == (0, f"{labels}\n")
    photos = read_photos(labels, "test")
    assert photos.classes == ("=brick",) * 5 and (photos.angles_deg[:, 1] == 20).all()

    columns = ("distance", "fx", "fy", "cx", "cy")
    corners = trimesh.creation.box(EXTENTS / np.linalg.norm(EXTENTS)).vertices
    for image, angles, camera in zip(
        photos.images, photos.angles_deg, read_table(labels, columns).numbers(columns), strict=True
    ):
        mask = Image.open(tmp_path / "out" / "mask" / f"{image.stem}.png")
        pixels = project(corners, rotation(*angles), camera[0], camera[1:3], camera[3:])
        assert mask.getbbox() == pytest.approx([*pixels.min(axis=0), *pixels.max(axis=0)], abs=2)


def test_the_command_and_the_class_draw_the_same_views(raypipe, parts, tmp_path):
    raypipe("render", parts, "--out", tmp_path, "--count", 300, "--size", 48, "--seed", 4)
    views = SyntheticViews(parts, size=48, seed=4).at(299, 1)
    assert (np.asarray(Image.open(tmp_path / "mask" / "0000299.png")) > 0).tolist() == views.masks[0].tolist()
    assert np.abs(np.asarray(Image.open(tmp_path / "images" / "0000299.jpg"), int) - views.images[0].numpy()).mean() < 5


def test_a_datasets_own_settings_draw_a_sample_again(raypipe, parts, tmp_path):
    camera = "--frame", "64x40", "--intrinsics", "70,60,30,21", "--objects", 2, "--whole-sphere"
    clutter = "--distractors", 1, "--set", f"frame.distractor_meshes={parts}"
    assert raypipe("render", parts, "--out", tmp_path / "all", "--count", 4, *camera, *clutter).code == 0
    raypipe("render", "--config", tmp_path / "all/dataset.yaml", "--start", 3, "--count", 1, "--out", tmp_path / "one")
    for name in ("images/0000003.jpg", "mask/0000003.png", "instances/0000003.png"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "all" / name).read_bytes()
    columns = ("k00", "k11", "k02", "k12")
    assert read_table(tmp_path / "one/labels.csv", columns).numbers(columns)[0].tolist() == [70, 60, 30, 21]


def test_bad_files_among_good_ones_are_named(raypipe, parts, tmp_path):
    (parts / "broken.glb").write_text("no mesh")
    (parts / "bare.obj").write_text("mtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl a\nf 1 2 3\n")
    done = raypipe("render", parts, "--out", tmp_path / "out", "--count", 20, "--size", 16)
    assert done.code == 0
    assert "Skipped 1 unreadable mesh" in done.err and "broken.glb" in done.err and "gone.mtl" in done.err
    assert set(read_photos(tmp_path / "out" / "labels.csv", "test").classes) == {"=brick", "bare"}


def test_nothing_is_overwritten(raypipe, parts, tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    done = raypipe("render", parts, "--out", tmp_path)
    assert done.code == 2 and "never overwritten" in done.err
    assert (tmp_path / "labels.csv").read_text() == "mine" and not (tmp_path / "images").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--count", 0], "count = 0"),
        (["--size", 5000], "4096"),
        (["--elevation", 100], "elevation = 100"),
        (["--azimuth", "nan"], "finite"),
        (["--layers", "mask,smell"], "'smell'"),
        (["--renderer", "blender"], "'raster' or 'pyrender'"),
        (["--up", "+y", "--front", "-y"], "one axis"),
        (["--frame", "640"], "such as 640x480"),
        (["--intrinsics", "600,600,320,240"], "size of their frame"),
        (["--frame", "640x480", "--intrinsics", "8,8,320,240"], "in pixels"),
        (["--objects", 2, "--size", 64], "--size is for crops"),
        (["--objects", 2, "--renderer", "pyrender"], "only the raster"),
        (["--set", "frame.fill=[0.5,0.2]"], "[least, most]"),
        (["--format", "bop", "--set", "views.stretch=0.1"], "rigid"),
        (["--set", "unit_mm=1000"], "--format bop"),
        (["--from-run", "nowhere"], "not a pose run"),
        (["--workers", 0], "--workers is 0"),
    ],
)
def test_bad_options_leave_nothing_behind(raypipe, parts, tmp_path, options, message):
    done = raypipe("render", parts, "--out", tmp_path / "out", *options)
    assert done.code == 2 and message in done.err
    assert not (tmp_path / "out").exists()
