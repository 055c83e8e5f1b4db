"""The render command, in a process of its own."""

import subprocess
import sys

from tests.datasets.parts import files_of, write_parts

PROGRAM = """
import sys
from raypipe.cli import app

app(standalone_mode=False)
print(sorted({"ray", "torch"} & sys.modules.keys()))
"""


def test_ray_data_writes_the_same_bytes_and_a_small_job_does_without(tmp_path):
    parts = write_parts(tmp_path / "parts")
    options = ["--count=9", "--frame=48x32", "--objects=2", "--distractors=1", "--format=coco", "--set=shard=2"]

    def imported(out, *more):
        command = [sys.executable, "-c", PROGRAM, "render", parts, "--out", out, *options, *more]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    assert imported("here") == ["here/labels.csv", "[]"]
    assert "ray" in imported("there", "--workers=3")[1]
    assert files_of(tmp_path / "here") == files_of(tmp_path / "there")
