import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from raypipe.pose.inputs import PoseInputs
from raypipe.pose.model import ViewpointModel
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from renderers.classes import PASCAL_CLASSES

HEADER = "image,class,azimuth,elevation,tilt\n"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "classes/car", "classes/bus"):
        Path(folder).mkdir(parents=True)
    Path("classes/car/a.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    Image.new("RGB", (200, 200), "grey").save("a.png")
    Path("cars.csv").write_text(f"{HEADER}a.png,Car,100,10,-5\na.png,car,55,10,-5\n")
    Path("half.csv").write_text("image,class,azimuth\na.png,car,10\n")
    Path("boxes.csv").write_text("image,class,xmin,ymin,xmax,ymax\na.png,car,0,0,50.5,90\na.png,boat,,,,\n")
    Path("cats.csv").write_text(f"{HEADER}a.png,cat,0,0,0\n")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run whose model always answers (90, 10, -5) for cars, and (0, 0, 0) for the rest; boats may be at 180."""
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    settings = build(PoseSettings, POSE.presets["tiny"], {"head.harmonics": None})
    model = ViewpointModel(settings.backbone, settings.head, 12, initialise=False)
    with torch.no_grad():
        bias = model.head.linear.bias.view(12, 3, 360)
        bias[:, :, 0] = 20
        bias[PASCAL_CLASSES.index("car"), [0, 1, 2], [90, 10, 355]] = 40
        bias[PASCAL_CLASSES.index("boat"), 0, 180] = 20
    first_release = {name: x for name, x in model.state_dict().items() if not name.startswith("known.")}
    safetensors.torch.save_file(first_release, folder.model_file)
    folder.store(POSE.config("tiny", settings, PASCAL_CLASSES, {}))
    return folder.path


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--meshes missing", "missing"),
        ("--meshes empty", "empty"),
        ("--meshes classes", "bus"),
        ("--backgrounds empty", "holds no images"),
        ("--colour red", "No such option"),
        ("--set training.btch=3", "training.btch is not a setting"),
        ("--set training.batch", "key=value"),
        ("--set training.batch=many", "training.batch = 'many'"),
        ("--set backbone.name=nonesuch", "neither a timm model"),
        ("--config missing.yaml", "missing.yaml"),
        ("--preset huge", "no preset 'huge'"),
        ("--workers 4000 --set training.batch=4000", "need 4000 CPU(s)"),
        ("--val cats.csv", "no meshes for the class cat"),
        ("--view-prior cats.csv", "no row for any class"),
        ("--real cars.csv --test cars.csv", "share 1 image"),
        ("--target cars.csv --test cars.csv", "--target and --test share"),
        ("--target cats.csv", "no meshes for the class cat"),
        ("--target half.csv", "line 2: some angles are missing"),
        ("--set factors=weather", "factors"),
        ("--set training.batch=1", "1 at a time"),
        ("--set views.crop=square", "must be stretch"),
        ("--out classes", "not a raypipe run"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(raypipe, here, options, message):
    done = raypipe("pose", "train", "--preset", "tiny", "--out", "run", *options.split())
    assert (done.code, done.out) == (2, "") and message in done.err
    assert not Path("run").exists()


def test_other_axes_are_not_the_same_run(raypipe, here):
    Path("classes/bus").rmdir()
    settings = build(PoseSettings, POSE.presets["tiny"], {"meshes": "classes"})
    finished = RunFolder(Path("empty"))
    finished.store(POSE.config("tiny", settings, ["car"], PoseInputs.open(settings).digests()))
    finished.model_file.touch()
    finished.store_results({})
    assert "already finished" in raypipe("pose", "train", "--out", "empty").err
    Path("classes/meshes.yml").write_text("front: +x")
    done = raypipe("pose", "train", "--out", "empty")
    assert done.code == 2 and "changed since" in done.err


def test_evaluate(raypipe, here, run):
    scores = json.loads(raypipe("pose", "evaluate", run, "cars.csv", "--json").out)
    assert (scores["acc_pi_6"], scores["median_error_deg"]) == pytest.approx((0.5, 22.5))
    assert scores["render_for_cnn_scale"]["acc_pi_6"] == 1 and list(scores["per_class"]) == ["car"]
    assert "Render for CNN's scale" in raypipe("pose", "evaluate", run, "cars.csv").out


def test_evaluate_with_detections(raypipe, data, run):
    photos, detections = data / "pose/pascal3d_photos/easy.csv", data / "pose/rcnn_detections"
    lines = raypipe("pose", "evaluate", run, photos, "--detections", detections).out.splitlines()
    ap, *avp = map(float, lines[-1].split()[-5:])
    assert lines[-1].startswith("mean") and 100 > ap > avp[0] > avp[3] > 0


def test_predict_prints_angles_and_draws_the_front_to_the_left(raypipe, here, run):
    command = "pose", "predict", run, "a.png", "--class", "car", "--box", "0,0,200,200", "--draw", "axes"
    assert raypipe(*command).out == "image\tazimuth\televation\ttilt\tconfidence\na.png\t90\t10\t-5\t1.00\n"
    _, red = np.nonzero((np.asarray(Image.open("axes/a.png")) == (230, 25, 75)).all(axis=2))
    assert red.mean() < 60
    assert "never overwritten" in raypipe(*command).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png --class cat", "no class 'cat'"),
        ("a.png --class car --box 0.1,0.1,0.9,0.9", "fractions"),
        ("a.png", "Name the class"),
        ("a.png --boxes boxes.csv", "give either"),
        ("--boxes boxes.csv --class car", "classes other than 'car'"),
        ("--boxes cats.csv", "no class 'cat'"),
        ("empty --class car", "holds no images"),
        ("missing.png --class car", "missing.png"),
        ("cars.csv --class car", "cannot be read as an image"),
        ("a.png --class car --box 5,5,1", "X0,Y0,X1,Y1"),
        ("a.png --class car --box 300,300,400,400", "outside"),
    ],
)
def test_predict_explains_bad_input(raypipe, here, run, arguments, message):
    done = raypipe("pose", "predict", run, *arguments.split())
    assert (done.code, done.out) == (2, "") and message in done.err


def test_predict_takes_a_table_of_boxes_and_shows_ambiguity(raypipe, here, run):
    header, car, boat = (
        line.split("\t") for line in raypipe("pose", "predict", run, "--boxes", "boxes.csv").out.splitlines()
    )
    assert header[4:] == ["confidence", "class", "xmin", "ymin", "xmax", "ymax"]
    assert car[1:] == ["90", "10", "-5", "1.00", "car", "0", "0", "50.5", "90"]
    assert boat[4:6] == ["0.50", "boat"]


def test_a_folder_that_is_not_a_run(raypipe, here):
    assert "not a pose run" in raypipe("pose", "evaluate", "empty", "cars.csv").err


def test_help_imports_nothing_heavy():
    code = "import sys, raypipe.cli; sys.exit(bool({'numpy', 'torch', 'ray'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
