"""The render job: a dataset's parts, written through Ray Data once there are enough of them to pay for it."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from raypipe.cluster.nodes import reaching
from raypipe.cluster.plan import usable
from raypipe.cluster.session import Session
from raypipe.datasets.formats.writer import Writer
from raypipe.datasets.output import in_this_process, numbers_of, write_dataset, write_part
from raypipe.datasets.settings import DatasetSettings
from renderers.errors import InputError

RAY_PAYS_S = 20  # of work on one core: two cores then save about what starting Ray costs
SECONDS_PER_OBJECT, SECONDS_PER_PIXEL = 5e-4, 2e-8

log = logging.getLogger(__name__)


def render_dataset(settings: DatasetSettings, out: Path, workers: int | None = None) -> Path:
    """Returns the table of labels. By default there is a worker for each free CPU, or for a small job no Ray."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give 1 or more, or leave it out.")
    with Session() as session:
        return write_dataset(settings, out, partial(_run_parts, session, workers))


def seconds_per_view(settings: DatasetSettings) -> float:
    """Roughly, on one core. A timed first part would count the kernels' compilation too."""
    objects = settings.frame.objects + settings.frame.distractors if settings.frame else 1
    passes = 1 + (objects - 1) / 4 + 2 * settings.has_geometry + 6 * (settings.format == "bop")
    seconds = objects * SECONDS_PER_OBJECT + passes * settings.pixels * SECONDS_PER_PIXEL
    return seconds * (20 if settings.renderer == "pyrender" else 1)


def _run_parts(session: Session, workers: int | None, writer: Writer, parts: list[int]) -> Iterator[object]:
    seconds = sum(len(numbers_of(writer, part)) for part in parts) * seconds_per_view(writer.inputs.settings)
    if workers is None:
        workers = sum(node.cpus for node in usable(session.nodes(), gpu=False)) if seconds > RAY_PAYS_S else 1
    workers = min(workers, len(parts))
    if workers <= 1:
        yield from in_this_process(writer, parts)
        return
    log.info(f"Rendering with {workers} workers, through Ray Data")
    session.connect()
    from raypipe.cluster.data import Readers

    settings, backgrounds = writer.inputs.settings, writer.inputs.scene.backgrounds.photos[:1]
    distractors = settings.frame.distractor_meshes if settings.frame else ()
    with reaching(session, writer.out, [*settings.meshes, *distractors, *backgrounds]):
        yield from Readers(workers, 1).map(partial(_write_parts, writer), np.array(parts), 1)


def _write_parts(writer: Writer, parts: np.ndarray) -> dict[str, np.ndarray]:
    for part in parts.tolist():
        write_part(writer, part)
    return {"row": parts}
