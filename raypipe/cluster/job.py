"""What every training job does around its own work: settle the run, check everything, then start or join Ray."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from raypipe.cluster.session import Session
from raypipe.runs.folder import RunFolder
from raypipe.runs.progress import showing_progress
from raypipe.runs.request import Recipes, Request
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
                return run, results
            work = self.prepare(inputs, run, session)
            with run.locked():
                run.store(self.recipes.config(preset, settings, inputs.classes, digests))
                session.connect()
                with showing_progress(run.metrics_file):
                    results = work()
                run.store_results(results)
        return run, results
