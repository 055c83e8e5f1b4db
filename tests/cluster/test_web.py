"""Cleaning on Ray Data, on a Ray that raypipe starts by itself."""

import subprocess
import sys

COMMAND = [sys.executable, "-c", "from raypipe.cli import main; main()", "web"]


def raypipe_web(*arguments):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_cleaning_by_a_run_judges_its_images_out_of_fold(colour_run, tmp_path):
    run = colour_run[0]
    done = raypipe_web("clean", run.stored()["settings"]["data"], "--run", run.path, "--out", tmp_path)
    ours, theirs = ((folder / "labels.csv").read_text().splitlines() for folder in (tmp_path, run.path / "round-1"))
    assert [line.rpartition(",")[0] for line in ours] == [line.rpartition(",")[0] for line in theirs]
    assert "memorised" not in done.stderr and "broken.jpg" in (tmp_path / "skipped.csv").read_text()
