"""What every training job does around its own work: settle the run, check everything, then start or join Ray."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from raypipe.cluster.gauges import Gauges
from raypipe.cluster.nodes import Place, reaching
from raypipe.cluster.session import Session
from raypipe.report.refreshing import refreshing, try_report
from raypipe.runs.copies import fetch_inputs
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import Event
from raypipe.runs.progress import showing_progress
from raypipe.runs.request import Recipes, Request, claiming
from raypipe.runs.tensorboard import TensorBoard
from raypipe.settings import S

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
    read_by_nodes: Callable[[Any], Iterable[Place]] = lambda inputs: ()  # the rest travels with the inputs

    def __call__(self, request: Request) -> tuple[RunFolder, Results]:
        """Start, resume or just report the run that `request` describes. Returns its folder and results."""
        with claiming(request) as claimed:
            return self._run(claimed, alone=True)

    def as_trial(self, request: Request) -> tuple[RunFolder, Results]:
        """The study sees to the bucket and the nodes. It has one report, and its runs are timed against each other."""
        return self._run(request, alone=False)

    def _run(self, request: Request, *, alone: bool) -> tuple[RunFolder, Results]:
        with Session() as session:
            run, preset, settings = self.recipes.resolve(self.settings, request, session.default_preset)
            log.info(f"Run folder: {run.path}\nPreset: {preset}")
            if alone:
                fetch_inputs(settings)
            inputs = self.open_inputs(settings)
            run.check_inputs(digests := inputs.digests())
            if (results := run.results()) is not None:
                log.info("This run has already finished; name another folder with --out to train again")
                if alone:
                    if not run.report_file.exists():
                        try_report(run, inputs)
                    log.info(f"Report: {run.report_file}")
                return run, results
            work = self.prepare(inputs, run, session)
            with run.locked():
                # Another command may have trained here while the inputs were being opened.
                self.recipes.resolve(self.settings, Request(run.path, preset, settings.model_dump()), lambda: preset)
                run.check_inputs(digests)
                session.connect()
                with reaching(session, run.path, self.read_by_nodes(inputs)) if alone else nullcontext():
                    run.store(self.recipes.config(preset, settings, inputs.classes, digests))
                    results = _watched(work, run, inputs, reported=alone)
        return run, results


def _watched(work: Callable[[], Results], run: RunFolder, inputs: Inputs, *, reported: bool) -> Results:
    """Do the work and store its results, with the log, the report, TensorBoard and Ray's gauges following it."""
    begun = threading.Event()

    def note(event: Event) -> None:
        if event["event"] == "progress":
            begun.set()

    with refreshing(run, begun.is_set, inputs) if reported else nullcontext():
        board = TensorBoard(run.path / "tensorboard")
        with closing(board), showing_progress(run.metrics_file, note, board, Gauges(run.path.name)):
            results = work()
        run.store_results(results)
    return results
