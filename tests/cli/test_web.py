import json
from pathlib import Path

import numpy as np
import pytest

from tests.web.colours import write_colours


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_colours(Path("data"), 4, noise=0)
    Path("pink.csv").write_text("image,label\ndata/red/red-0.png,pink\n")
    Path("empty").mkdir()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("missing", "missing"),
        ("empty", "empty"),
        ("data --val pink.csv", "pink"),
        ("data --set backbone.name=inception_resnet_v2 --set backbone.size=74", "cannot take 74 px"),
        ("data --models 0", "models = 0"),
        ("data --set training.samples=9", "training.samples is not a setting"),
        ("data --mini", "needs a WebVision folder"),
        ("data --labels missing.csv", "missing.csv"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(raypipe, here, options, message):
    done = raypipe("web", "train", "--preset", "tiny", "--out", "run", *options.split())
    assert (done.code, done.out) == (2, "") and message in done.err
    assert not Path("run").exists()


def test_cleaning_by_the_user_s_probabilities(raypipe, here):
    sure = np.eye(3)[[0, 0, 0, 2, 1, 1, 1, 1, 2, 2, 2, 2]]
    unsure = sure.copy()
    sure[4], unsure[4] = (0.5, 0.3, 0.2), (0.4, 0.3, 0.3)
    np.savez("p.npz", one=sure, other=unsure)
    command = "web", "clean", "data", "--out", "out", "--probabilities", "p.npz", "--threshold", 0.5
    assert raypipe(*command).out == "out/labels.csv: 10 kept, 1 relabelled, 1 dropped\n"
    lines = Path("out/labels.csv").read_text("utf-8-sig").splitlines()
    assert lines[0] == "id,given,label,action,confidence"
    assert (
        lines[4].startswith("blue/blue-3.png,blue,red,relabel,1") and lines[5] == "green/green-0.png,green,,drop,0.45"
    )
    assert "never overwritten" in raypipe(*command).err
    assert "either --run or" in raypipe("web", "clean", "data", "--out", "other").err


def test_the_published_counts_through_the_command(raypipe, data, tmp_path):
    options = "--probabilities", data / "web/cifar10n_oof/worst_oof_probs.npz", "--label-column", "worse_label"
    done = raypipe("web", "clean", data / "web/cifar10n", "--out", tmp_path, *options, "--threshold", 0.6)
    counts = [int(word.replace(",", "")) for word in done.out.partition(": ")[2].split()[::2]]
    assert counts == pytest.approx([30_317, 5_367, 14_316], abs=5)


def test_evaluate_and_predict(raypipe, here, colour_run):
    run = colour_run[0].path
    assert json.loads(raypipe("web", "evaluate", run, "data", "--json", "--checkpoint", "top5").out)["top1"] == 1
    assert raypipe("web", "evaluate", run, "data").out.splitlines()[-1].split() == ["all", "12", "1.0000", "1.0000"]
    assert "1, 10 or 144" in raypipe("web", "evaluate", run, "data", "--crops", 5).err
    assert raypipe("web", "predict", run, "data/red/red-1.png").out.splitlines()[1].split("\t")[1] == "red"
    assert raypipe("web", "predict", run, "data/green", "--submission", "top5.txt").code == 0
    lines = [line.split() for line in Path("top5.txt").read_text().splitlines()]
    assert [(line[0], line[1], len(line)) for line in lines] == [(f"green-{n}.png", "1", 4) for n in range(4)]
    assert "not a web run" in raypipe("web", "predict", "empty", "data/green").err
