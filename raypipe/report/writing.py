"""From a folder to its page."""

import logging
import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import jinja2
from safetensors import SafetensorError

from raypipe.report.parts import Page
from raypipe.report.thumbnails import Thumbnails
from raypipe.report.training import add_training
from raypipe.runs.folder import RunFolder
from raypipe.settings import flatten
from renderers.errors import InputError
from renderers.storage import atomic_write

log = logging.getLogger(__name__)

TITLES = {"pose": "Viewpoints", "digits": "Digits", "web": "Noisy labels", "sweep": "Sweep", "compare": "Comparison"}
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("raypipe.report", "page"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_report(run: RunFolder, inputs: Any = None) -> Path:
    """`inputs` are the run's, if they are open already. A part whose files cannot be read becomes a note."""
    config = run.stored() if run.config_file.is_file() else None
    if config is None:
        raise InputError(f"{run.path} is not a run or a study. Name the folder that the command printed.")
    page, thumbnails = Page(), Thumbnails(run.path / "thumbnails.json")
    for add in _parts(config, inputs, thumbnails):
        try:
            add(page, run, config)
        except (OSError, ValueError, InputError, KeyError, EOFError, BadZipFile, SafetensorError) as error:
            page.notes.append(f"A part of this report is missing, since a file is damaged or gone: {error}")
            log.warning(page.notes[-1])
    thumbnails.store()
    page.notes[:] = map(_without_secrets, page.notes)
    described = {key: value for key, value in config.items() if key not in ("settings", "classes", "inputs")}
    html = TEMPLATES.get_template("report.html").render(
        page=page,
        name=run.path.name,
        kind=TITLES.get(config["task"], config["task"]),
        finished=run.results_file.exists(),
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        settings=[(key, _without_secrets(value)) for key, value in flatten(described | config["settings"])],
    )
    with atomic_write(run.report_file) as file:
        file.write_text(html, "utf-8", "backslashreplace")
    return run.report_file


def _without_secrets(value: Any) -> Any:
    """The page is for passing on, and a URI may hold a password or a signature."""
    return re.sub(r"(://)(?:[^/@\s]*@)?([^?\s]*)\S*", r"\1\2", value) if isinstance(value, str) else value


def _parts(config: dict[str, Any], inputs: Any, thumbnails: Thumbnails) -> list[Callable[..., None]]:
    """Imported by task, so that a report loads only what its own task needs."""
    if "of" in config:
        from raypipe.report.study import add_study

        return [add_study]
    if config["task"] == "web":
        from raypipe.report import web

        return [web.add_rounds, add_training, partial(web.add_labels, inputs and inputs.images, thumbnails)]
    from raypipe.report import pose, steering

    return [pose.add_scores, add_training, steering.add_maps, partial(pose.add_photos, thumbnails), pose.add_renders]
