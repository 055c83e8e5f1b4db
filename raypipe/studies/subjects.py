"""What a study needs to know of a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.runs.request import Recipes
from raypipe.settings import Overlay, Settings
from raypipe.studies.statistics import Reduce
from renderers.errors import InputError


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    form: str  # a format, such as .3f
    sign: int = 1  # -1 where lower is better
    outcome: str = ""  # what it summarises of each test object, and how
    reduce: Reduce = np.mean
    by_class: bool = False

    def described(self) -> dict[str, Any]:
        return {"title": self.title, "format": self.form, "higher_is_better": self.sign > 0}


class TestSet(Protocol):
    """The objects that a comparison scores. It is sent to the workers."""

    @property
    def classes(self) -> np.ndarray: ...

    def check(self, inputs: Any) -> None:
        """Refuse inputs that have seen these objects."""

    def is_scored(self, run: RunFolder) -> bool: ...

    def score(self, run: RunFolder) -> None: ...

    def outcomes(self, run: RunFolder) -> dict[str, np.ndarray]: ...


class Subject:
    """The defaults suit a task that SampleAhead steers."""

    recipes: Recipes
    settings: type[Settings]
    ranked: tuple[Metric, ...]  # what a sweep can rank by; the first is the default
    compared: tuple[Metric, ...] = ()
    space: tuple[str, ...] = ("sampler.alpha=0..1", "sampler.beta=log:0.5..16")
    yardstick: tuple[str, ...]  # the settings that choose validation and test data
    renders = False

    def open_inputs(self, settings: Any) -> Any:
        raise NotImplementedError

    def check(self, inputs: Any, workers: int) -> None:
        """Fetch the starting weights, and refuse a model that cannot be trained."""

    def train_worker(self, *arguments: Any) -> dict[str, Any]:
        """One worker's part in a run, from the inputs, the run, its group and the means to open a supply."""
        raise NotImplementedError

    def open_test(self, inputs: Any, tables: Sequence[Path]) -> TestSet:
        raise NotImplementedError

    def for_ranking(self, settings: Any) -> Overlay:
        """What a sweep's trials need on top of these settings to have validation data, and no test."""
        return {}

    def curve(self, run: RunFolder, metric: str) -> dict[float, float]:
        """Validation scores so far, by the percentage of the run that was done."""
        rounds = (event for event in read_events(run.metrics_file)[0] if event["event"] == "round")
        return {100 * event["round"] / event["rounds"]: event[f"val_{metric}"] for event in rounds}

    def validation_score(self, results: dict[str, Any], metric: str) -> float:
        return results["val"][metric]

    def published(self, settings: Any, classes: np.ndarray) -> dict[str, float | None] | None:
        """The paper's score and p-value, where these are its settings and its test objects' classes."""
        return None


def find_metric(metrics: Sequence[Metric], name: str, option: str) -> Metric:
    for metric in metrics:
        if metric.name == name:
            return metric
    raise InputError(f"{option}: there is no score {name!r}. Choose from {', '.join(m.name for m in metrics)}.")
