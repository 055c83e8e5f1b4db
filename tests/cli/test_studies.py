import pytest

from raypipe.runs.folder import RunFolder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "pose", "--meshes", "some", "--test", "photos.csv"], "nothing to rank the trials on"),
        (["sweep", "pose", "--vary", "sampler.alpha=0.5,2"], "sampler.alpha = '2'"),
        (["sweep", "pose", "--vary", "sampler.gamma=1,2"], "sampler.gamma is not a setting"),
        (["sweep", "pose", "--vary", "val=a.csv,b.csv"], "ranked on the same data"),
        (["sweep", "web", "--vary", "placement={workers: 1},{workers: 2}"], "the same resources"),
        (["sweep", "web", "--metric", "test"], "Choose from top1, top5"),
        (["sweep", "digits", "--set", "sampler.policy=prior"], "ignores sampler.alpha and sampler.beta"),
        (["compare", "digits", "--test", "photos.csv"], "Leave out --test"),
        (["sweep", "pose", "--per-gpu", "2"], "--per-gpu is for trials on GPUs"),
        (["compare", "pose", "--arm", "best"], "there is no arm 'best'"),
        (["compare", "pose", "--arm", "../up: seed=1"], "start with a name"),
        (["compare", "pose", "--arm", "lucky: seed=1"], "paired"),
        (["compare", "pose", "--arm", "uniform", "--arm", "Uniform:"], "Two arms"),
        (["compare", "pose", "--reference", "prior"], "choose one of the arms"),
        (["compare", "pose", "--reach", "acc_pi_6=high"], "SCORE=NUMBER"),
        (["compare", "pose", "--budgets", "48,000"], "--budgets"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(raypipe, tmp_path, arguments, message):
    done = raypipe(*arguments, "--preset", "tiny", "--out", tmp_path / "study")
    assert done.code == 2 and message in done.err and not (tmp_path / "study").exists()


@pytest.mark.parametrize("command", [("web", "train"), ("compare", "pose"), ("sweep", "pose")])
def test_a_study_s_folder_is_not_taken_for_anything_else(raypipe, tmp_path, command):
    RunFolder(tmp_path).store({"task": "sweep", "of": "web"})
    done = raypipe(*command, "--preset", "tiny", "--out", tmp_path)
    assert done.code == 2 and "Name another folder" in done.err
    assert RunFolder(tmp_path).stored() == {"task": "sweep", "of": "web"}
