"""Target photos, the policies' priors, and what a stored model keeps of them."""

import numpy as np
import pytest
import torch
from PIL import Image

from raypipe.pose import target
from raypipe.pose.buckets import BucketGrid
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.metrics import rotation_error_deg
from raypipe.pose.predictor import Predictor
from raypipe.pose.settings import POSE, WHOLE_SPHERE, PoseSettings
from raypipe.pose.task import PoseTask, train_worker
from raypipe.runs.folder import RunFolder
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.group import Group
from renderers.errors import InputError

GRID, CPU, CAR = BucketGrid(), Group(torch.device("cpu")), 5
EVEN = np.stack([GRID.even()] * 2)
PIXELS = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


@pytest.fixture
def open_inputs(tmp_path):
    """With 40 target photos of cars at an azimuth of 120, and one with no angles."""
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text(
        "image,class,azimuth,elevation,tilt\n" + "a.png,car,120,20,0\n" * 40 + "a.png,bus,,,"
    )
    small = {"target": tmp_path / "t.csv", "training": {"samples": 32, "batch": 8, "rate": 1e-5}}
    return lambda overlay: PoseInputs.open(build(PoseSettings, POSE.presets["tiny"], small, overlay))


def trained(inputs, folder):
    run = RunFolder(folder / "run")
    run.path.mkdir()
    run.store(POSE.config("tiny", inputs.settings, inputs.classes, {}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("raypipe.pose.task.UNSEEN_VIEWS", 12)
        train_worker(inputs, run, CPU, LocalSupply)
    return Predictor.load(str(run.path))


def test_more_photos_give_a_sharper_prior_and_a_class_without_any_keeps_its_guess():
    counts = GRID.count(2, np.zeros(1, int), np.array([[120.0, 20]]))
    few, many = (target.estimate_prior(GRID, count * counts, EVEN) for count in (1, 100))
    assert 1 / 198 < few[0, 6, 5] < many[0, 6, 5] / 2 and many[0].argmax() == 6 * 11 + 5
    assert many.sum(axis=(1, 2)) == pytest.approx(1) and many[1] == pytest.approx(1 / 198)


def test_unlabelled_photos_give_their_views_although_each_is_ambiguous():
    evidence = np.zeros((200, 18 + 11))
    evidence[:, [6, 18 + 5]] = 1
    evidence[np.arange(200), np.random.default_rng(0).integers(18, size=200)] = 2  # each one's best guess is wrong
    prior = target.infer_prior(GRID, 0 * EVEN, EVEN, np.zeros(200, int), evidence)
    assert prior[0, 5:8, 4:7].sum() > 0.6


def test_need_is_highest_near_the_photos_that_fail():
    classes, views = np.repeat([0, 0, 1], 30), np.repeat([[0.0, 10], [180, 10], [0, 10]], 30, axis=0)
    counts, failures = (GRID.count(2, classes, views, x) for x in (1, np.repeat([0.1, 0.9, 0.1], 30)))
    need = target.relative_failure(GRID, counts, failures)
    assert need[0, 9, 4] > 2 and need[0, 0, 4] < 0.6 and need[1].max() < 0.6


@pytest.mark.parametrize(
    ("policy", "follows"), [("uniform", False), ("prior", True), ("published", True), ("adaptive", True)]
)
def test_every_policy_but_uniform_starts_from_the_target(open_inputs, policy, follows):
    task = PoseTask(open_inputs({"sampler.policy": policy}), CPU, LocalSupply)
    task.start(None)
    assert task.probabilities.sum(axis=(1, 2)) == pytest.approx(1 / 12)
    assert (12 * task.probabilities[CAR, 5:8, 4:7].sum() > 0.5) == follows
    assert np.allclose(task.probabilities, 1 / 2376) != follows


@pytest.mark.parametrize("policy", ["prior", "adaptive"])
def test_an_untrained_model_answers_with_the_spread_of_the_views(open_inputs, policy):
    task = PoseTask(open_inputs({"sampler.policy": policy}), CPU, LocalSupply)
    task.start(None)
    model, car = task.build_model(initialise=True), torch.tensor([CAR])
    logits = model(torch.zeros((1, 32, 32, 3), dtype=torch.uint8), car) + model.known.log_prior[car]
    azimuth, elevation, tilt = logits[0].softmax(dim=1)
    assert 0.6 < azimuth[90:151].sum() < 0.9  # with the prior counted twice, it would be nearly 1
    assert elevation[85:-45].sum() < 0.01 and tilt[20:-20].sum() < 0.05


@pytest.mark.parametrize(
    ("overlay", "applied"),
    [
        ({"sampler.policy": "uniform"}, False),
        ({"sampler.policy": "uniform", "head.prior_at_prediction": True}, True),
        ({"head.mirror": True}, True),
    ],
)
def test_the_prior_at_prediction_travels_with_the_model(open_inputs, tmp_path, overlay, applied):
    predictor = trained(open_inputs(overlay), tmp_path)
    view = predictor(PIXELS, "car")
    assert (abs(view.azimuth - 120) < 6 and abs(view.elevation - 20) < 6) == applied
    assert predictor.symmetries["bus"].mirror and predictor.symmetries["car"].mirror != ("head.mirror" in overlay)
    saved = np.load(tmp_path / "run" / "steering" / "round-002.npz")
    assert saved["difficulty"].shape == saved["probabilities"].shape == (12, 18, 11)
    assert (saved["azimuth_edges"][[0, -1]].tolist(), saved["elevation_edges"][1]) == ([-10, 350], -25)


def test_paths_pil_images_and_arrays_get_the_same_answer(open_inputs, tmp_path):
    predictor = trained(open_inputs({"target": None, "training.rate": 1e-2, "head.coupled": True}), tmp_path)
    forms = [str(tmp_path / "a.png"), Image.fromarray(PIXELS), PIXELS]
    boxed = predictor.viewpoints(forms, "sofa", [(10, 5, 50, 30)] * 3)
    assert boxed[0] == boxed[1] == boxed[2] != predictor(PIXELS, "sofa")
    assert predictor(PIXELS[5:30, 10:50], "sofa") == pytest.approx(boxed[0], rel=0.02)
    for arguments, message in (((PIXELS / 255, "car"), "not a picture"), ((PIXELS, "car", (1, 2)), "four numbers")):
        with pytest.raises(InputError, match=message):
            predictor(*arguments)


def test_a_run_on_the_whole_sphere_keeps_its_symmetry_and_is_scored_by_it(open_inputs, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    for name in ("car", "bus"):
        (parts / f"{name}.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    (parts / "meshes.yaml").write_text("classes: {car: {symmetry: {up: round, front: 2}}}")
    (val := tmp_path / "val.csv").write_text("image,class,azimuth,elevation,tilt\na.png,car,0,20,0\na.png,car,150,20,0")
    predictor = trained(open_inputs(WHOLE_SPHERE | {"meshes": [parts], "real": val, "val": val}), tmp_path)
    (parts / "meshes.yaml").unlink()
    view, scores = predictor(PIXELS, "car"), predictor.evaluate(val)
    assert view.azimuth == 0 and predictor.symmetries["car"][:2] == (360, True)
    errors = rotation_error_deg([(a, e, t) for a in range(360) for e, t in ((20, 0), (-20, 180))], view[:3])
    assert scores["median_error_deg"] == pytest.approx(errors.min(), abs=0.5)
