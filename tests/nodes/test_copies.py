"""Data and finished runs, read from a real bucket."""

import io
import json
import os
import pickle
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyarrow import fs

import raypipe as package
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.copies import delivering, fetch_inputs
from raypipe.runs.request import Request
from raypipe.s3 import objects
from raypipe.settings import build
from raypipe.studies.folder import Study
from raypipe.studies.pose import Pose
from raypipe.web.label_table import read_label_table, write_label_table
from raypipe.web.lists import read_list
from raypipe.web.locations import S3, Location
from raypipe.web.settings import WebSettings
from renderers.errors import InputError
from tests.cli.conftest import raypipe  # noqa: F401
from tests.takeaway.conftest import pose_run  # noqa: F401

TETRAHEDRON = b"mtllib red.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 0 2 0\nv 0 0 3\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"


def png(shade):
    Image.new("L", (40, 30), shade).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def put_photos(bucket):
    bucket.put("tables/val.csv", "image,class,azimuth,elevation,tilt\n../photos/a é.png,car,9,0,0\n".encode())
    bucket.put("photos/a é.png", png(1))
    bucket.put("photos/unlisted.png", png(2))
    return bucket / "tables/val.csv"


def opened(**overlay):
    fetch_inputs(settings := build(PoseSettings, POSE.presets["tiny"], overlay))
    return PoseInputs.open(settings)


def test_pose_inputs_are_the_same_on_every_machine_and_follow_the_bucket(bucket, machine):
    bucket.put("shapes/Meshes.YAML", b"up: +z\nfront: +x")
    for name in ("car", "bus"):
        bucket.put(f"shapes/mine/{name}.obj", TETRAHEDRON)
    bucket.put("shapes/mine/red.mtl", b"newmtl red\nKd 1 0 0")
    for shade in (3, 4):
        bucket.put(f"walls/{shade}.png", png(shade))
    named = {"meshes": [bucket / "shapes/mine"], "backgrounds": bucket / "walls", "val": put_photos(bucket)}
    first = opened(**named)
    assert first.scene.meshes.axes(0) == ("+z", "+x") and len(first.scene.backgrounds) == 2
    assert [file.name for file in first.val.images[0].parent.iterdir()] == ["a é.png"]
    stored = first.settings.model_dump(mode="json")
    assert {key: stored[key] for key in named} == named

    machine("second")
    alone = opened(meshes=bucket / "shapes/mine/car.obj").scene.meshes
    assert alone.classes == ("car",) and not alone.notes and alone.axes(0) == ("+z", "+x")
    second = opened(**stored)
    assert second.digests() == first.digests() and second.settings.val != first.settings.val

    untouched = (second.settings.meshes[0] / "car.obj").stat().st_ino
    bucket.delete("walls/4.png")
    bucket.delete("shapes/Meshes.YAML")
    changed = {name for name, _ in opened(**stored).digests().items() - first.digests().items()}
    assert changed >= {"meshes", "backgrounds"} and "val" not in changed
    assert (second.settings.meshes[0] / "car.obj").stat().st_ino == untouched


def test_image_lists_are_read_in_place_and_an_outage_is_no_broken_image(bucket):
    for shade, name in enumerate(("cat/a b.png", "cat/é#1.png", "dog/c.png")):
        bucket.put(f"pets/{name}", png(shade))
    bucket.put("lists/pets.csv", f"image,label\n../pets/dog/c.png,dog\n{bucket / 'pets/gone.png'},cat\n".encode())
    pets, listed = (pickle.loads(pickle.dumps(read_list(bucket / x, "train"))) for x in ("pets/", "lists/pets.csv"))
    assert pets.classes == ("cat", "dog") and pets.source.read(np.arange(3)) == [png(0), png(1), png(2)]
    found, gone = listed.source.read(np.arange(2))
    assert found == png(2) and f"{bucket / 'pets/gone.png'}: cannot be read (no such file)" in str(gone)
    assert pets.source.root.filesystem.fs is listed.source.root.filesystem.fs

    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        down = S3(endpoint := f"http://127.0.0.1:{unanswering.getsockname()[1]}", "us-east-1")
        once = fs.AwsStandardS3RetryStrategy(max_attempts=1)
        down.fs = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", retry_strategy=once)
        with pytest.raises(OSError, match="NETWORK_CONNECTION"):
            replace(pets.source, root=Location(down, pets.source.root.path)).read(np.arange(1))


def test_a_label_table_keeps_its_record_and_what_it_amends(bucket, machine):
    for shade, name in enumerate(("cat/a.png", "cat/b.png", "dog/c.png")):
        bucket.put(f"pets/{name}", png(shade))
    images = read_list(bucket / "pets", "train")
    with delivering(Path(bucket / "clean")) as folder:
        folder.mkdir(parents=True)
        write_label_table(folder / "labels.csv", images, np.array([1, 0, 1]), np.ones(3))
    bucket.put("clean/labels.csv", bucket.read("clean/labels.csv").replace(b"relabel", b"keep"))
    bucket.put("fixes.csv", f"id,label,amends\n{images.ids[1]},dog,clean/labels.csv\n".encode())
    machine("second")
    fetch_inputs(settings := build(WebSettings, {"labels": bucket / "fixes.csv"}))
    assert read_label_table(settings.labels, images).tolist() == [0, 1, 1]


def test_a_pose_run_is_used_where_it_lies(bucket, raypipe, pose_run, tmp_path):  # noqa: F811
    bucket.put("run", pose_run)
    table, photo = put_photos(bucket), bucket / "photos/a é.png"
    (tmp_path / "a.png").write_bytes(png(1))
    view, same = (package.load(run).predict(tmp_path / "a.png", "car") for run in (pose_run, bucket / "run"))
    assert view == same
    done = raypipe("pose", "predict", bucket / "run", photo, "--class", "car", "--draw", bucket / "drawn")
    assert done.out.splitlines()[1].startswith(f"{photo}\t{view.azimuth:.0f}\t") and len(bucket.keys("drawn")) == 1
    assert json.loads(raypipe("pose", "evaluate", bucket / "run", table, "--json").out)["count"] == 1
    assert raypipe("report", bucket / "run").out == f"{bucket / 'run/report.html'}\n"
    assert b"Viewpoints" in bucket.read("run/report.html")


def test_an_export_goes_into_its_run_once(bucket, raypipe, pose_run, monkeypatch):  # noqa: F811
    monkeypatch.setattr("raypipe.takeaway.onnx_files.write_onnx", lambda _, file: file.write_bytes(b"graph"))
    monkeypatch.setattr("raypipe.takeaway.onnx_files.check_onnx", lambda *_: 0.0)
    bucket.put("run", pose_run)
    assert bucket / "run/export/model.onnx" in raypipe("export", bucket / "run").out.splitlines()
    assert bucket.keys("run/export") == {"model.onnx", "model.json"}
    assert "never overwritten" in raypipe("export", bucket / "run").err


def test_mistakes_are_named_by_their_address(bucket, raypipe, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    train = "pose", "train", "--preset", "tiny"
    for arguments, message in (
        ((*train, "--out", "s3://no-such-bucket/run"), "Error: s3://no-such-bucket/run"),
        ((*train, "--out", "gs://bucket/run"), "gs://bucket/run cannot be used here"),
        ((*train, "--out", bucket / "run", "--meshes", bucket / "none"), f"{bucket / 'none'} does not exist"),
        ((*train, "--val", bucket / "../../val.csv"), "cannot be used here"),
        (("report", bucket / "none"), f"Error: {bucket / 'none'} is not a run"),
        (("render", "--out", bucket / "views"), "Name a local path"),
    ):
        done = raypipe(*arguments)
        assert done.code == 2 and message in done.err, done.err
    assert not bucket.keys("run") and {entry.name for entry in tmp_path.iterdir()} == {"first"}
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{os.environ['AWS_ENDPOINT_URL']}/")  # for a client of its own
    assert "and the credentials" in raypipe("report", bucket / "run").err
    objects.filesystem.cache_clear()


def test_no_result_goes_where_a_job_s_end_would_delete_it(raypipe, tmp_path):  # noqa: F811
    out = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/out"
    for command in (["render"], ["web", "clean", "data"]):
        assert "would be deleted" in raypipe(*command, "--out", out).err
    with pytest.raises(InputError, match="would be deleted"):
        Study.open("sweep", Pose(), Request(Path(out)), str)
