"""A study's trials on Ray Tune.

Tune's own state is thrown away: the study's folder holds all that a resume needs, and none of it is a pickle.
"""

import logging
import operator
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from raypipe.cluster.nodes import checked
from raypipe.cluster.plan import TrialPlan
from raypipe.cluster.recovery import RESTARTS, RESUME, WAIT_S, brief, milestones
from raypipe.runs import RunFailed, explain, is_full_disk
from raypipe.studies.folder import Trial
from raypipe.studies.subjects import Metric
from renderers.errors import InputError

log = logging.getLogger(__name__)

POLL_S = 0.1
ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # which prints to standard output at any verbosity
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would wait for the trials, to save a state that is not used
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial's last report has no score
}


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    early_stopping: bool
    earlier: Sequence[Trial] = ()  # which have ended, and which new trials are measured against

    def reports(self, trial: Trial) -> list[dict[str, float]]:
        """A trial at its end has nothing left to save."""
        curve = trial.subject.curve(trial.run, self.metric.name)
        return [{"percent": done, "score": score} for done, score in curve.items() if done < 100]


def run_trials(trials: Sequence[Trial], plan: TrialPlan, ranking: Ranking | None = None) -> dict[str, str]:
    """Returns why each trial that failed did."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    for trial in trials:
        trial.run.stop_file.unlink(missing_ok=True)
    # Ray Train's workers bring their own resources. Tune takes no empty request, and a share of a CPU would
    # keep a worker out.
    bundle = {"memory": 1} if plan.nested else {"CPU": plan.cpus, "GPU": plan.gpus}
    progress, shared = _Progress(trials, ranking), ray.put((trials, plan, ranking, checked(operator.call)))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, ENVIRONMENT),
    ):
        tune.Tuner(
            tune.with_resources(_trial, tune.PlacementGroupFactory([bundle])),
            param_space={"index": tune.grid_search(list(range(len(trials)))), "shared": shared},
            tune_config=tune.TuneConfig(
                scheduler=_Halving(trials, ranking) if ranking and ranking.early_stopping else None,
                max_concurrent_trials=plan.side_by_side,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="study",
                storage_path=folder,
                verbose=0,
                callbacks=[progress, _Recovery(trials)],
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
            ),
        ).fit()
    return progress.problems


def _trial(config: dict[str, Any]) -> dict[str, str]:
    """Follows the run's metrics, wherever its workers are. Any other error than these costs the actor its life."""
    from raypipe.cluster.trials import run_trial

    trials, plan, ranking, call = ray.get(config["shared"])
    trial, reported, ended = trials[config["index"]], 0, False
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(call, run_trial, trial, plan)
        while ranking and not ended:
            ended = bool(wait([running], POLL_S).done)
            for report in ranking.reports(trial)[reported:]:
                tune.report(report)
                reported += 1
    try:
        running.result()
    except (InputError, RunFailed) as error:
        return {"problem": str(error)}
    except OSError as error:
        if not is_full_disk(error):
            raise
        return {"problem": explain(error), "fatal": explain(error)}
    return {"problem": ""}


class _Halving(ASHAScheduler):
    """Asks a trial to stop, and lets it. One that Tune ended would keep the resources of Ray Train's workers."""

    def __init__(self, trials: Sequence[Trial], ranking: Ranking) -> None:
        mode = "max" if ranking.metric.sign > 0 else "min"
        super().__init__("percent", "score", mode, max_t=100, grace_period=25, reduction_factor=2)
        self._stop_files = [trial.run.stop_file for trial in trials]
        for trial in ranking.earlier:
            stand_in = SimpleNamespace(trial_id=trial.name)
            self.on_trial_add(None, stand_in)
            for report in ranking.reports(trial):
                super().on_trial_result(None, stand_in, report)

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if super().on_trial_result(controller, trial, result) == self.STOP:
            self._stop_files[trial.config["index"]].touch()
        return self.CONTINUE


def _last_error(trial: Any) -> str:
    return Path(trial.error_file).read_text().rpartition("Failure # ")[2].partition("\n")[2].strip()


class _Recovery(tune.Callback):
    """Tune restarts a trial that dies. This counts only restarts without progress, and ends a study that is stuck."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials, self._reached = trials, [milestones(trial.run.path) for trial in trials]
        self._ran_at, self._fatal = time.monotonic(), ""

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        index = trial.config["index"]
        ours = self._trials[index]
        if (reached := milestones(ours.run.path)) != self._reached[index]:
            self._reached[index], trial.max_failures = reached, trial.num_failures - 1 + RESTARTS
        log.warning(f"{ours.name} was cut short, and restarts. {brief(_last_error(trial))}")

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._fatal = self._fatal or trial.last_result.get("fatal")

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        if self._fatal:
            raise RunFailed(self._fatal)
        if any(trial.status == trial.RUNNING for trial in trials):
            self._ran_at = time.monotonic()
        elif time.monotonic() - self._ran_at > WAIT_S:
            raise RunFailed(f"For {WAIT_S // 60} minutes the cluster has had no room for a trial. {RESUME}")


class _Progress(tune.Callback):
    def __init__(self, trials: Sequence[Trial], ranking: Ranking | None) -> None:
        self._trials, self._ranking, self._ended = trials, ranking, 0
        self.problems: dict[str, str] = {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        ours = self._trials[trial.config["index"]]
        log.info(f"{ours.name}: starting {ours.label}".rstrip())

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if self._ranking and "score" in result:
            metric, name = self._ranking.metric, self._trials[trial.config["index"]].name
            log.info(f"{name}: validation {metric.title} {result['score']:{metric.form}} at {result['percent']:.0f}%")

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._end(trial, trial.last_result["problem"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._end(trial, f"It got no further in {RESTARTS} restarts. {_last_error(trial)}")

    def _end(self, trial: Any, problem: str) -> None:
        ours, self._ended = self._trials[trial.config["index"]], self._ended + 1
        stopped = ours.run.stop_file.exists() and ours.run.results() is None
        if problem:
            self.problems[ours.name] = problem
        state = f"failed. {problem}" if problem else "stopped early" if stopped else "finished"
        log.info(f"{ours.name} ({self._ended} of {len(self._trials)}): {state}")
