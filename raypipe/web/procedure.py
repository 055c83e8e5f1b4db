"""Train, fit the ensemble layer, clean, fine-tune, and repeat. A stage whose files exist is not run again."""

import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog
from raypipe.sampleahead.supply import Batch
from raypipe.training.checkpoints import read_tensors, write_tensors
from raypipe.training.group import Group
from raypipe.web.ensemble import combine, fit_ensemble
from raypipe.web.inputs import WebInputs
from raypipe.web.judging import OpenJudge, Pool, judge
from raypipe.web.label_table import count_actions, write_label_table
from raypipe.web.reading import Map, Read, map_in_threads
from raypipe.web.scores import score_classes, top_classes
from raypipe.web.stages import KINDS, Round
from raypipe.web.survey import BROKEN, Survey
from raypipe.web.task import Stage, train_models
from renderers.errors import InputError

log = logging.getLogger(__name__)

SURVEY = "survey.safetensors"
SURVEYED, JUDGED = ".surveyed", ".judged"  # the finished parts of these passes
CPU = torch.device("cpu")


def _judge_here(
    read: Read, open_judge: OpenJudge, rows: np.ndarray, batch: int, device: torch.device = CPU
) -> Iterator[Batch]:
    return map(open_judge(device), map_in_threads(read, rows, batch))


def _train_here(work: Callable[[Map, Group], None], device: torch.device = CPU) -> None:
    work(map_in_threads, Group(device))


@dataclass(frozen=True)
class Executor:
    """Where the stages run: by default in this process. raypipe.cluster puts Ray Data and Ray Train here."""

    map: Map = map_in_threads
    pool: Pool = _judge_here
    train: Callable[[Callable[[Map, Group], None]], None] = _train_here

    @classmethod
    def on(cls, device: torch.device) -> "Executor":
        """In this process."""
        return cls(pool=partial(_judge_here, device=device), train=partial(_train_here, device=device))


def survey_of(run: RunFolder) -> Survey:
    return Survey.read(run.path / SURVEY)


def run_procedure(inputs: WebInputs, run: RunFolder, executor: Executor) -> dict[str, Any]:
    """Returns each round's label counts and validation scores."""
    settings = inputs.settings
    if not run.has_progress():
        Survey.take(inputs, executor.map, run.path / "skipped.csv", run.path / SURVEYED).write(run.path / SURVEY)
    survey = survey_of(run)
    inputs = survey.watched(inputs)
    given = np.where(survey.parts == BROKEN, -1, inputs.labels)
    held = Stage(inputs, survey, run, 0, given).held_out()
    if inputs.val is None:
        log.info(f"No --val: holding out {len(held['val'].rows):,} images for validation. Their labels are noisy")
    for number in range(settings.rounds + 1):
        round_ = Round.of(run, number)
        if round_.results():
            continue
        round_.path.mkdir(exist_ok=True)
        labels = _cleaned(Stage(inputs, survey, run, number, given), executor.pool) if number else given
        stage = Stage(inputs, survey, run, number, labels)
        if not all(round_.member(model).results() for model in range(settings.models)):
            # All of them, so that a model has as many workers after a resume as it would have had.
            try:
                executor.train(partial(train_models, stage, list(range(settings.models))))
            except InputError:  # such as a changed image, which the next survey has to look at again
                shutil.rmtree(run.path / SURVEYED, ignore_errors=True)
                raise
        for parts in (run.path / SURVEYED, round_.path / JUDGED):
            shutil.rmtree(parts, ignore_errors=True)
        results = count_actions(inputs.images.labels, labels) | _fit_ensemble(stage)
        write_tensors(run.model_file, round_.ensemble_state(settings.checkpoint))
        round_.store_results(results)
        log.info(f"Round {number}: the ensemble's top-1 is {results['top1']:.4f}, and top-5 {results['top5']:.4f}")
    return {
        "rounds": [Round.of(run, number).results() for number in range(settings.rounds + 1)],
        "val_images": len(held["val"].rows),
        "val_is_noisy": inputs.val is None,
        "skipped": int(np.count_nonzero(survey.parts == BROKEN)),
    }


def _cleaned(stage: Stage, pool: Pool) -> np.ndarray:
    """Every round starts again from the given labels, so a mistake of one can be undone by the next."""
    inputs, round_ = stage.inputs, Round.of(stage.run, stage.number)
    if not round_.labels_file.exists():
        judged = inputs.images, stage.labels, stage.survey.parts
        labels, confidence = judge(stage.run, stage.number - 1, inputs.settings, *judged, pool, round_.path / JUDGED)
        write_label_table(round_.table_file, inputs.images, labels, confidence)
        write_tensors(round_.labels_file, {"labels": torch.from_numpy(labels)})
        counts = count_actions(inputs.images.labels, labels)
        MetricsLog(stage.run.metrics_file).add("cleaned", round=stage.number, **counts)
        log.info(f"{round_.table_file}: {', '.join(f'{count:,} {action}' for action, count in counts.items())}")
    return read_tensors(round_.labels_file)["labels"].numpy()


def _fit_ensemble(stage: Stage) -> dict[str, Any]:
    """Fit a layer for each kind of checkpoint, and score the chosen kind's on other images."""
    settings, round_, held = stage.inputs.settings, Round.of(stage.run, stage.number), stage.held_out()
    members = [round_.member(model) for model in range(settings.models)]

    def predictions(kind: Any, part: str) -> np.ndarray:
        return np.stack([member.held_out(kind, part) for member in members])

    weights = {kind: fit_ensemble(predictions(kind, "fit"), held["fit"].labels) for kind in KINDS}
    write_tensors(round_.ensemble_file, {kind: torch.from_numpy(layer) for kind, layer in weights.items()})
    mixed = combine(predictions(settings.checkpoint, "val"), weights[settings.checkpoint])
    scores = score_classes(stage.inputs.images.classes, held["val"].labels, top_classes(mixed))
    alone = [member.scores(settings.checkpoint)["top1"] for member in members]
    return {"top1": scores["top1"], "top5": scores["top5"], "models_top1": alone}
