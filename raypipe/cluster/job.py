"""What every training job does around its own work: settle the run, check everything, then start or join Ray."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from raypipe.cluster.gauges import Gauges
from raypipe.cluster.session import Session
from raypipe.report.refreshing import refreshing, try_report
from raypipe.runs.folder import LOCK, RunFolder
from raypipe.runs.metrics import Event
from raypipe.runs.progress import showing_progress
from raypipe.runs.request import Recipes, Request
from raypipe.runs.tensorboard import TensorBoard
from raypipe.settings import S
from renderers.errors import InputError

log = logging.getLogger(__name__)

Results = dict[str, Any]


class Inputs(Protocol):
    """Everything that a run reads, opened and checked."""

    @property
    def classes(self) -> Sequence[str]: ...

    def digests(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Job(Generic[S]):
    """`prepare` refuses what cannot work, and writes nothing. It returns the work, which is called with Ray up."""

    recipes: Recipes
    settings: type[S]
    open_inputs: Callable[[S], Inputs]
    prepare: Callable[[Any, RunFolder, Session], Callable[[], Results]]

    def __call__(self, request: Request) -> tuple[RunFolder, Results]:
        """Start, resume or just report the run that `request` describes. Returns its folder and results."""
        with Session() as session:
            run, preset, settings = self.recipes.resolve(self.settings, request, session.default_preset)
            if "of" in (run.stored() or {}):
                raise InputError(f"{run.path} holds a comparison or a sweep. Name another folder with --out.")
            log.info(f"Run folder: {run.path}\nPreset: {preset}")
            inputs = self.open_inputs(settings)
            run.check_inputs(digests := inputs.digests())
            if (results := run.results()) is not None:
                log.info("This run has already finished; name another folder with --out to train again")
                if not _is_trial(run):
                    if not run.report_file.exists():
                        try_report(run, inputs)
                    log.info(f"Report: {run.report_file}")
                return run, results
            work = self.prepare(inputs, run, session)
            with run.locked():
                run.store(self.recipes.config(preset, settings, inputs.classes, digests))
                session.connect()
                results = _watched(work, run, inputs)
        return run, results


def _watched(work: Callable[[], Results], run: RunFolder, inputs: Inputs) -> Results:
    """Do the work and store its results, with the log, the report, TensorBoard and Ray's gauges following it."""
    begun = threading.Event()

    def note(event: Event) -> None:
        if event["event"] == "progress":
            begun.set()

    with nullcontext() if _is_trial(run) else refreshing(run, begun.is_set, inputs):
        board = TensorBoard(run.path / "tensorboard")
        with closing(board), showing_progress(run.metrics_file, note, board, Gauges(run.path.name)):
            results = work()
        run.store_results(results)
    return results


def _is_trial(run: RunFolder) -> bool:
    """A study has one report, and its runs are timed against each other."""
    study = RunFolder(run.path.parent.parent)
    return run.path.parent.name == "runs" and study.config_file.is_file() and (study.path / LOCK).exists()
