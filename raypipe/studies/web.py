"""The web procedure in a sweep, where trials that differ only after round 0 share that round."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.settings import build
from raypipe.studies.folder import Study, Trial
from raypipe.studies.subjects import Metric, Subject
from raypipe.web.inputs import WebInputs
from raypipe.web.settings import WEB, WebSettings

FIRST_ROUND = "round-0"
AFTER_FIRST_ROUND = {"rounds": 1, "tune_epochs": None, "tune_rate_factor": 1, "cleaning.threshold": None}


class Web(Subject):
    recipes, settings = WEB, WebSettings
    ranked = (Metric("top1", "top-1", ".4f"), Metric("top5", "top-5", ".4f"))
    space = ("cleaning.threshold=null,0.3,0.5,0.7,0.9",)
    yardstick = ("data", "val", "val_share", "label_column", "mini")

    def open_inputs(self, settings: WebSettings) -> WebInputs:
        return WebInputs.open(settings)

    def check(self, inputs: WebInputs, workers: int) -> None:
        from raypipe.training.backbones import build_backbone, check_trainable

        settings = inputs.settings
        per_pass = settings.placement.per_pass(settings.training.batch, workers)
        check_trainable(build_backbone(settings.backbone, initialise=True), settings.backbone, per_pass)

    def curve(self, run: RunFolder, metric: str) -> dict[float, float]:
        """The first model's epochs, which come long before the ensemble's score, in the rounds that the run trains."""
        epochs = [
            (int(stage[1]), event)
            for event in read_events(run.metrics_file)[0]
            if event["event"] == "round" and (stage := re.fullmatch(r"round (\d+), model 0", event["stage"]))
        ]
        if not epochs:
            return {}
        first, last = epochs[0][0], int((run.stored() or {})["settings"]["rounds"])
        return {
            100 * (number - first + event["round"] / event["rounds"]) / (last - first + 1): event[f"val_{metric}"]
            for number, event in epochs
        }

    def validation_score(self, results: dict[str, Any], metric: str) -> float:
        return results["rounds"][-1][metric]


def share_first_rounds(study: Study, trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
    """A base run for each round 0 that several trials have in common, and the trials, pointed at their bases."""
    alike: dict[WebSettings, list[Trial]] = defaultdict(list)
    for trial in trials:
        if isinstance(trial.settings, WebSettings) and trial.settings.rounds:
            alike[build(WebSettings, trial.settings.model_dump(), AFTER_FIRST_ROUND)].append(trial)
    bases: list[Trial] = []
    base_of: dict[str, RunFolder] = {}
    for settings, group in alike.items():
        if len(group) > 1:
            run = study.trial(f"base-of-{group[0].name}")
            bases.append(replace(group[0], run=run, settings=settings, label="round 0", is_base=True))
            base_of |= {trial.name: run for trial in group}
    return bases, [replace(trial, base=base_of.get(trial.name)) for trial in trials]


def has_first_round(run: RunFolder) -> bool:
    return RunFolder(run.path / FIRST_ROUND).results() is not None


def take_first_round(base: RunFolder, run: RunFolder) -> None:
    """Copies, so that the run stands alone. The round appears last, and whole."""
    if has_first_round(base) and not (run.path / FIRST_ROUND).exists():
        for file in (*base.path.glob("survey.*"), *base.path.glob("skipped.*")):
            shutil.copyfile(file, run.path / file.name)
        partial = run.path / ".partial" / FIRST_ROUND
        shutil.copytree(base.path / FIRST_ROUND, partial, dirs_exist_ok=True)
        partial.rename(run.path / FIRST_ROUND)
        partial.parent.rmdir()
