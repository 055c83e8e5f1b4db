"""Which folders hold a model that can be taken away."""

import logging
from os import PathLike
from pathlib import Path

from raypipe.runs.copies import fetch_run
from raypipe.runs.folder import RunFolder
from raypipe.settings import Overlay
from renderers.errors import InputError

log = logging.getLogger(__name__)


def open_trained(path: str | PathLike) -> tuple[RunFolder, Overlay]:
    """A pose or web run that has a model, and its config."""
    run = RunFolder(fetch_run(Path(path), model_only=True).expanduser())
    stored = run.stored() if run.config_file.is_file() else None
    if stored is None:
        raise InputError(f"{run.path} is not a run. Name the folder that `raypipe pose train` or `web train` printed.")
    if "of" in stored:
        raise InputError(f"{run.path} is a study, which has many runs. Name one of those in {run.path / 'runs'}.")
    if stored["task"] not in ("pose", "web"):
        raise InputError(f"{run.path} is a {stored['task']} run. Name a pose or a web run.")
    run.trained(stored["task"])
    if not run.results_file.exists():
        log.warning(f"{run.path} has not finished; this is its model so far.")
    return run, stored
