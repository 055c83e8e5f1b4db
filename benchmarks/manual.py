"""Every raypipe command that the manual shows, run on small inputs."""

import contextlib
import os
import re
import runpy
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

from typer import Option

from benchmarks.manual_inputs import write_inputs
from raypipe.cli import main
from raypipe.cluster.session import Session

CHECKOUT = Path(__file__).parent.parent
COMMAND = re.compile(r"^(?:```sh\n.*?^```|(?:    [^\n]*\n)+)", re.MULTILINE | re.DOTALL)
TINY = ["--preset", "tiny"]
# Later options win, so these shrink what a command asks for.
SHRUNK = {
    "pose train": [*TINY, "--samples", "64"],
    "digits train": [*TINY, "--samples", "64"],
    "web train": [*TINY, "--epochs", "1"],
    "compare": [*TINY, "--budgets", "64", "--seeds", "2"],
    "sweep pose": [*TINY, "--trials", "2", "--samples", "64"],
    "sweep digits": [*TINY, "--trials", "2", "--samples", "64"],
    "sweep web": [*TINY, "--trials", "2", "--epochs", "1"],
}
JOBS = {
    "jobs/sampleahead_pascal3d.py": "pose train",
    "jobs/sampleahead_mnist.py": "digits train",
    "jobs/webvision.py": "web train",
    "jobs/sweep.py": "sweep",
}
FIRST_PAGES = ("README.md", "getting-started.md")  # they make the runs that the others use


def documented() -> list[list[str]]:
    """In the order of reading, each once. A submitted job is given from its script on."""
    pages = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
    found = []
    for page in sorted(pages, key=lambda page: page.name not in FIRST_PAGES):
        for line in "\n".join(COMMAND.findall(page.read_text())).replace("\\\n", "").splitlines():
            if line.lstrip().startswith(("raypipe ", "ray job submit ")):
                words = shlex.split(line, comments=True)
                found.append(tuple(words[words.index("python") + 1 :] if words[0] == "ray" else words))
    return [list(words) for words in dict.fromkeys(found)]


def as_arguments(words: list[str]) -> list[str]:
    """The same for the `raypipe` command, if it is a job."""
    return [*JOBS.get(words[0], "").split(), *words[1:]]


def manual(
    only: Annotated[list[str] | None, Option(help="Just the commands that contain one of these.")] = None,
    folder: Annotated[Path | None, Option(help="Work here, and keep the results.")] = None,
) -> dict[str, Any]:
    """Seconds or the exit status of each, in this process and on one Ray. Training is cut to the tiny preset."""
    figures: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch, Session() as session:
        if not (folder := (folder or Path(scratch, "manual")).resolve()).exists():
            with contextlib.redirect_stdout(sys.stderr):
                write_inputs(folder)
        session.connect()
        with contextlib.chdir(folder), patch.dict(os.environ, RAYPIPE_RUNS=str(folder / "default-runs")):
            for words in documented():
                if "s3://" in shlex.join(words):  # the manual's buckets are made up
                    continue
                if not only or any(text in shlex.join(words) for text in only):
                    _wait_until_idle()
                    figures[shlex.join(words)] = _run([word.removeprefix("/") for word in words])
    return figures | {"failed": sum(isinstance(outcome, str) for outcome in figures.values())}


def _run(words: list[str]) -> float | str:
    asked = " ".join(as_arguments(words))
    words += next((options for start, options in SHRUNK.items() if asked.startswith(start)), [])
    if "--out" in words and not asked.startswith(("pose train", "web train")):  # pages reuse the same names
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    print("$", shlex.join(words), file=sys.stderr)
    began = time.perf_counter()
    try:
        with patch.object(sys, "argv", words), contextlib.redirect_stdout(sys.stderr):
            runpy.run_path(str(CHECKOUT / words[0]), run_name="__main__") if words[0] in JOBS else main()
    except SystemExit as end:
        if end.code:
            return f"exit status {end.code}"
    return round(time.perf_counter() - began, 1)


def _wait_until_idle() -> None:
    import ray

    while ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"]:
        time.sleep(0.2)
