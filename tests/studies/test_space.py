import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.pose.settings import PoseSettings
from raypipe.studies.arms import parse_arms
from raypipe.studies.space import parse_space, points
from renderers.errors import InputError


def tried(*specs, trials=None):
    return points(parse_space(specs, PoseSettings), trials)


def test_lists_give_their_whole_grid():
    found = tried("sampler.alpha=0, 0.5,null", "meshes=../a,[b, c]")
    expected = [{"sampler.alpha": a, "meshes": m} for a in ("0", "0.5", None) for m in ("../a", ["b", "c"])]
    assert sorted(found, key=repr) == sorted(expected, key=repr)


@given(st.integers(1, 20), st.integers(0, 20), st.sampled_from(["0..1", "0,0.1,0.5,0.9,1"]))
def test_more_trials_keep_the_earlier_ones(few, more, alphas):
    specs = f"sampler.alpha={alphas}", "training.batch=8,16,32"
    first = tried(*specs, trials=few)
    assert tried(*specs, trials=few + more)[: len(first)] == first


def test_ranges_are_covered_evenly_on_their_scale():
    found = tried("training.rate=log:1e-5..1e-1", "sampler.beta=2..10", trials=36)
    rates, betas = np.array([list(point.values()) for point in found]).T
    assert np.histogram(np.log10(rates), 4, (-5, -1))[0].tolist() == [9] * 4
    assert np.histogram(betas, 3, (2, 10))[0].tolist() == [12] * 3


@pytest.mark.parametrize("spec", ["training.rounds=2..5", "training.rounds=log:2..5", "head.harmonics=2..5"])
def test_a_whole_setting_gets_each_whole_number_once(spec):
    values = [value for point in tried(spec) for value in point.values()]
    assert sorted(values) == [2, 3, 4, 5] and all(type(value) is int for value in values)


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["seed"], "KEY=A,B,C"),
        (["seed=[1"], "KEY=A,B,C"),
        (["seed=1", "seed=2"], "twice"),
        (["sampler.beta=3..1"], "below HIGH"),
        (["sampler.beta=log:0..1"], "above 0"),
        (["seed=0.5..3"], "whole numbers"),
        ([f"{key}=0,1,2,3,4,5,6,7,8,9" for key in "abcde"], "100,000 trials"),
    ],
)
def test_bad_spaces(specs, message):
    with pytest.raises(InputError, match=message):
        tried(*specs)


def test_an_arm_is_built_from_arms_files_and_assignments(tmp_path):
    (tmp_path / "a b.yaml").write_text("sampler: {alpha: 0.2, beta: 3}\nseed: 4")
    arms = parse_arms(["uniform", f"sharp: published '{tmp_path}/a b.yaml' sampler.beta=8", "plain:"])
    assert arms == {
        "uniform": {"sampler": {"policy": "uniform"}},
        "sharp": {"sampler": {"policy": "published", "alpha": "0.2", "beta": "8"}},
        "plain": {},
    }
