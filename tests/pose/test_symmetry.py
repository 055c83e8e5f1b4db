"""Declared symmetry, mirror images, and views from the whole sphere."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raypipe.pose.angles import chance_correct, geometry_aware_loss, mirrored, most_likely, upright_labels
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.metrics import rotation_error_deg, score_views
from raypipe.pose.scene import Scene
from raypipe.pose.settings import WHOLE_SPHERE, PoseSettings
from raypipe.pose.symmetry import flipped, nearest_equivalent
from raypipe.randomness import Stream
from raypipe.sampleahead.policy import draw_buckets
from raypipe.settings import build
from renderers.camera import rotation
from renderers.errors import InputError
from renderers.meshes.axes import ROUND, Symmetry

seeds = st.integers(0, 999)


def any_views(seed, count=16):
    return np.random.default_rng(seed).integers((0, -90, -180), (360, 90, 180), (count, 3)).astype(float)


def fitted_logits(views):
    """Of coupled heads that cannot tell these views apart."""
    logits = torch.zeros(len(views), 5, 360, requires_grad=True)
    loss = geometry_aware_loss(logits, torch.tensor(views, dtype=torch.float32)).sum()
    (gradient,) = torch.autograd.grad(loss, logits)
    return (gradient.amax(dim=2, keepdim=True) - gradient).mean(dim=0, keepdim=True).add(1e-6).log()


def test_flipping_is_half_a_turn_about_the_front_axis():
    views = any_views(0)
    assert rotation(*flipped(views).T) == pytest.approx(rotation(*views.T) @ np.diag([-1, 1, -1]))


@given(seed=seeds, turns=st.sampled_from([1, 2, 7, ROUND]), flips=st.booleans())
def test_the_nearest_equivalent_is_that_of_a_search(seed, turns, flips):
    views, truth = any_views(seed), any_views(seed + 1)
    others = [x + (n * 360 / turns, 0, 0) for x in (views, flipped(views))[: 1 + flips] for n in range(turns)]
    searched = rotation_error_deg(np.array(others), truth).min(axis=0)
    found = rotation_error_deg(nearest_equivalent(views, truth, Symmetry(turns, flips)), truth)
    assert found == pytest.approx(searched, abs=0.5 if turns == ROUND else 1e-3)


def test_scores_forgive_only_the_class_that_is_declared():
    truth, predicted = np.array([[10.0, 20, 0]] * 2), np.array([[190.0, 20, 0]] * 2)
    scores = score_views(["nut", "mug"], truth, predicted, {"nut": Symmetry(6), "mug": Symmetry(mirror=True)})
    assert [scores["per_class"][name]["median_error_deg"] for name in ("nut", "mug")] == pytest.approx([0, 180])
    assert scores["azimuth_acc_24"] == 0.5


@given(seed=seeds, turns=st.sampled_from([2, 6, ROUND]), heads=st.sampled_from([3, 5]))
def test_loss_and_difficulty_are_the_same_for_views_that_look_the_same(seed, turns, heads):
    views = any_views(seed) + (0, 0, 0.25)
    logits = torch.randn(16, heads, 360, generator=torch.Generator().manual_seed(seed))
    same = (torch.tensor(x).float() for x in (views, flipped(views + (360 / turns, 0, 0))))
    one, other = (upright_labels(x, torch.ones(16, dtype=torch.bool)) for x in same)
    for measure in (geometry_aware_loss, chance_correct):
        torch.testing.assert_close(*(measure(logits, x, torch.full((16,), turns)) for x in (one, other)))
    assert not torch.allclose(geometry_aware_loss(logits, one), geometry_aware_loss(logits, other))


def test_coupled_heads_answer_from_straight_above_where_azimuth_and_tilt_trade_off():
    same = np.array([[azimuth, 90, (azimuth + 220) % 360 - 180] for azimuth in range(360)])
    logits = fitted_logits(same)
    answer = most_likely(logits, 10)
    assert rotation_error_deg(answer, same[:1]) < 5 and chance_correct(logits, answer) > 0.95
    assert chance_correct(logits[:, :3], answer) < 0.05


def test_mirrored_logits_describe_the_mirror_image():
    assert most_likely(mirrored(fitted_logits(np.array([[70, 20, 130]]))), 0).tolist() == [[290, 20, -130]]


def test_the_whole_sphere_is_drawn_evenly_at_any_tilt():
    scene = Scene.open(build(PoseSettings, WHOLE_SPHERE, {"shapes_per_class": 2}))
    buckets = draw_buckets(scene.prior, np.random.default_rng(0).random(20_000))
    rotations = rotation(*scene.planner().plan(Stream.TRAINING, 0, buckets)["angles_deg"].T)
    assert rotations.mean(axis=0) == pytest.approx(0, abs=0.02)
    assert (rotations**2).mean(axis=0) == pytest.approx(1 / 3, abs=0.01)


def test_symmetry_is_read_from_meshes_yaml_and_is_part_of_a_run_s_inputs(tmp_path):
    for name in ("car/a", "mug/a", "nut/a", "nut/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")

    def opened(declared):
        (tmp_path / "meshes.yaml").write_text(declared)
        return PoseInputs.open(PoseSettings(meshes=[tmp_path]))

    plain = opened("")
    assert plain.symmetries == (Symmetry(mirror=True), Symmetry(), Symmetry())
    declared = opened("classes: {car: {mirror: false}, mug: {symmetry: round}, nut: {symmetry: {up: 6, front: 2}}}")
    assert declared.symmetries == (Symmetry(), Symmetry(ROUND), Symmetry(6, flips=True))
    assert declared.digests() != plain.digests()
    for text, message in (("files: {nut/a.off: {symmetry: 6}}", "differs"), ("mirror: maybe", "true or false")):
        with pytest.raises(InputError, match=message):
            opened(text)
