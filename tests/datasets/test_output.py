"""Continuing, refusing, drawing again, and following a run."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from raypipe.datasets import redraw, samples
from raypipe.datasets.formats import WRITERS
from raypipe.datasets.formats.writer import jpeg
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from renderers.errors import InputError
from tests.datasets.parts import CROPS, FRAMES, files_of, render


@pytest.fixture
def interrupt(monkeypatch):
    """Renders until sample 3, and returns the list that later samples' numbers are added to."""
    drawn, draw, stops = [], samples.Studio.draw, [3]

    def watched(studio, numbers):
        for sample in draw(studio, numbers):
            if sample.number in stops:
                raise KeyboardInterrupt
            drawn.append(sample.number)
            yield sample

    def run(*arguments, **settings):
        monkeypatch.setattr(samples.Studio, "draw", watched)
        with pytest.raises(KeyboardInterrupt):
            render(*arguments, **settings)
        stops.clear()
        drawn.clear()
        return drawn

    return run


@pytest.mark.parametrize("format", WRITERS)
def test_an_interrupted_render_continues_to_the_same_bytes(parts, tmp_path, interrupt, format):
    options = FRAMES | {"format": format, "shard": 2}
    render(parts, tmp_path / "whole", options)
    drawn = interrupt(parts, tmp_path / "cut", options)
    assert not (tmp_path / "cut" / "labels.csv").exists()
    with pytest.raises(InputError, match="seed: 0 -> 1"):
        render(parts, tmp_path / "cut", options, seed=1)
    for _ in range(2):
        render(parts, tmp_path / "cut", options)
        assert drawn == [0, 2, 3, 4, 5]  # the first is a trial, and is not written
        assert files_of(tmp_path / "cut") == files_of(tmp_path / "whole")


@pytest.mark.parametrize("name", ["labels.csv", "annotations.json"])
def test_a_file_that_appeared_meanwhile_is_kept(parts, tmp_path, interrupt, name):
    interrupt(parts, tmp_path, CROPS, format="coco", shard=2)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        render(parts, tmp_path, CROPS, format="coco", shard=2)
    assert (tmp_path / name).read_text() == "mine"


def test_parts_of_a_deleted_render_are_not_taken_over(parts, tmp_path, interrupt):
    interrupt(parts, tmp_path, CROPS, shard=2, layers=[])
    shutil.rmtree(tmp_path / "images")
    (tmp_path / "dataset.yaml").unlink()
    rows = render(parts, tmp_path, CROPS, shard=2, seed=1)
    assert len(list(tmp_path.glob("images/*"))) == 6 and rows == render(parts, tmp_path / "new", CROPS, seed=1)


@pytest.mark.parametrize(("format", "name"), [("folder", "dataset.yaml"), ("bop", "models"), ("webdataset", "shards")])
def test_names_that_are_taken_are_refused(parts, tmp_path, format, name):
    (tmp_path / name).write_text("path: mine")
    with pytest.raises(InputError, match="never overwritten"):
        render(parts, tmp_path, format=format)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_changed_meshes_are_refused(parts, tmp_path, interrupt):
    copied = shutil.copytree(parts, tmp_path / "parts")
    interrupt(copied, tmp_path / "out", CROPS)
    (copied / "meshes.yaml").write_text("front: -z")
    for attempt in (lambda: render(copied, tmp_path / "out", CROPS), lambda: redraw(tmp_path / "out", 0)):
        with pytest.raises(InputError, match=r"changed.*meshes"):
            attempt()


@pytest.mark.parametrize("kind", [CROPS, FRAMES], ids=["crops", "frames"])
def test_a_sample_is_drawn_again_from_its_row(parts, tmp_path, kind):
    rows = render(parts, tmp_path / "all", kind)
    image, number = rows[-1]["image"], int(rows[-1]["sample"])
    again = render(parts, tmp_path / "one", kind, start=number, count=1)
    assert again == [row for row in rows if row["image"] == image]
    written = (tmp_path / "all" / image).read_bytes()
    assert jpeg(redraw(tmp_path / "all", number).image) == written == (tmp_path / "one" / image).read_bytes()


def test_views_follow_a_runs_last_probabilities(parts, tmp_path):
    run, grid = RunFolder(tmp_path / "run"), {"azimuths": 4, "elevations": 2, "elevation_deg": [0, 60]}
    (run.checkpoint_folder / "000000008").mkdir(parents=True)
    settings = build(PoseSettings, POSE.presets["tiny"], {"meshes": [parts], "buckets": grid})
    run.store(POSE.config("tiny", settings, ["=angle", "spike"], {}))
    run.model_file.touch()
    timeline = np.zeros((2, 2, 4, 2))
    timeline[0], timeline[1, 0, 1, 0], timeline[1, 1, 2, 1] = 1 / 16, 0.2, 0.8
    save_file({"probabilities": timeline.reshape(2, -1)}, run.checkpoints()[0] / "sampler.safetensors")

    def buckets(out, **more):
        rows = render(parts, tmp_path / out, from_run=run.path, size=8, count=200, **more)
        assert {row["scale_x"] for row in rows} == {"1.0"}
        return [(row["class"], round(float(row["azimuth"]) / 90), float(row["elevation"]) // 30) for row in rows]

    drawn = buckets("both", meshes=[])
    assert set(drawn) == {("'=angle", 1, 0), ("spike", 2, 1)} and 140 < drawn.count(("spike", 2, 1)) < 180
    assert set(buckets("one", meshes=[parts / "spike.ply"])) == {("spike", 2, 1)}
    with pytest.raises(InputError, match="not trained on the class 'other'"):
        buckets("other", meshes=[shutil.copy(parts / "spike.ply", tmp_path / "other.ply")])
    with pytest.raises(InputError, match="other buckets"):
        buckets("finer", buckets={"azimuths": 8})
