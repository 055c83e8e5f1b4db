"""A sweep: its trials, and their ranking on validation data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from raypipe.runs.changes import changed_inputs
from raypipe.runs.copies import fetch_inputs
from raypipe.runs.request import Request
from raypipe.settings import Overlay, build, flatten
from raypipe.studies.arms import without_rule
from raypipe.studies.folder import RESOURCES, Study, Trial, refuse_keys
from raypipe.studies.plots import draw_sweep
from raypipe.studies.space import Range, Space, parse_space, points
from raypipe.studies.subjects import Metric, Subject, find_metric
from raypipe.tables import write_table
from renderers.errors import InputError
from renderers.plain_yaml import parse_yaml
from renderers.storage import atomic_write

STATES = ("finished", "stopped", "failed")


@dataclass(frozen=True)
class SweepRequest:
    vary: Sequence[str] = ()
    trials: int | None = None
    metric: str | None = None
    early_stopping: bool = True
    inherited: Sequence[str] = ()  # keys that a config file chose for its own policy


@dataclass(frozen=True)
class Sweep:
    study: Study
    subject: Subject
    space: Space
    metric: Metric
    trials: list[Trial]
    inputs: Any  # the first trial's
    given: Overlay  # the user's validation and test data, which trials may not have
    config: Overlay

    @classmethod
    def open(cls, subject: Subject, request: Request, asked: SweepRequest, choose_preset: Callable[[], str]) -> "Sweep":
        """Checks everything, and writes nothing."""
        specs = list(asked.vary or subject.space)
        space = parse_space(specs, subject.settings)
        metric = find_metric(subject.ranked, asked.metric or subject.ranked[0].name, "--metric")
        study, preset = Study.open("sweep", subject, request, choose_preset, specs, metric.name)
        layers = study.defaults(subject, preset), request.overlay
        base: Any = build(subject.settings, *layers)
        tried = points(space, asked.trials)
        for values in tried:
            refuse_keys("--vary", values, subject.yardstick, "all trials are ranked on the same data")
            refuse_keys("--vary", values, RESOURCES, "all trials get the same resources")
            build(subject.settings, *layers, values)
        steering = sorted(space.keys() & {"sampler.alpha", "sampler.beta"})
        if steering and "sampler.policy" not in space and base.sampler.policy in ("uniform", "prior"):
            raise InputError(
                f"sampler.policy={base.sampler.policy} ignores {' and '.join(steering)}. "
                "Set it to adaptive or published, or --vary another key."
            )
        fetch_inputs(base, *(build(subject.settings, *layers, values) for values in tried))
        ranking, dumped = subject.for_ranking(base), base.model_dump(mode="json")
        trials = []
        for number, values in enumerate(tried):
            common = without_rule(layers[0], values), without_rule(layers[1], values, asked.inherited)
            settings = build(subject.settings, *common, ranking, values)
            label = " ".join(f"{key}={_text(value)}" for key, value in values.items())
            trials.append(Trial(subject, study.trial(f"trial-{number:03d}"), preset, settings, label))
        # With the user's test, so that validation data which overlap it are refused.
        given = {key: dumped[key] for key in ranking}
        named = {key: value for key, value in given.items() if value}
        inputs = subject.open_inputs(build(subject.settings, trials[0].settings.model_dump(), named))
        config = {"task": "sweep", "of": subject.recipes.task, "preset": preset, "vary": specs, "metric": metric.name}
        config |= {"inputs": inputs.digests(), "settings": dumped}
        _refuse_changes(study, config)
        for trial in trials:
            trial.check()
        return cls(study, subject, space, metric, trials, inputs, given, config)

    def curve(self, trial: Trial) -> dict[float, float]:
        return self.subject.curve(trial.run, self.metric.name)

    def summarise(self, problems: Mapping[str, str]) -> dict[str, Any]:
        """Writes the table, the plot and best.yaml. `problems` says why trials failed."""
        rows = [self._row(trial, problems.get(trial.name)) for trial in self.trials]
        rows.sort(key=lambda x: (STATES.index(x["state"]), -x["done_percent"], -self.metric.sign * (x["score"] or 0)))
        best = next((t for t in self.trials if (t.name, "finished") == (rows[0]["trial"], rows[0]["state"])), None)
        results = {
            "metric": {"name": self.metric.name, **self.metric.described()},
            "keys": list(self.space),
            "best": best and best.name,
            "trials": rows,
            "plots": ["sweep.png"],
        }
        write_table(
            self.study.path / "trials.csv",
            ("trial", "state", f"val_{self.metric.name}", "done_percent", *self.space, "problem"),
            (
                (x["trial"], x["state"], x["score"], x["done_percent"], *map(_cell, x["values"].values()), x["problem"])
                for x in rows
            ),
        )
        scales = {key: ("log" if x.log else "linear") for key, x in self.space.items() if isinstance(x, Range)}
        draw_sweep(results, scales, self.study.path / "sweep.png")
        if best:
            settings = best.settings.model_dump(mode="json", exclude={"placement"}) | self.given
            with atomic_write(self.study.path / "best.yaml") as file:
                file.write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
        self.study.store_results(results)
        return results

    def _row(self, trial: Trial, problem: str | None) -> dict[str, Any]:
        curve, results = sorted(self.curve(trial).items()), trial.run.results()
        done, score = curve[-1] if curve else (0, None)
        state = "stopped" if trial.run.stop_file.exists() else "failed"
        if results is not None:
            state, done, score = "finished", 100, self.subject.validation_score(results, self.metric.name)
        values: dict[str, Any] = {}
        for key in self.space:
            values[key] = trial.settings.model_dump(mode="json")
            for name in key.split("."):
                values[key] = values[key][name]
        return {
            "trial": trial.name,
            "run": trial.run.path.relative_to(self.study.path).as_posix(),
            "state": state,
            "score": score,
            "done_percent": round(done, 1),
            "values": values,
            "curve": curve,
            "problem": problem if state == "failed" else None,
        }


def _refuse_changes(study: Study, config: Overlay) -> None:
    stored = study.stored()
    if stored and study.has_progress():
        old, new = dict(flatten(stored)), dict(flatten(parse_yaml(yaml.safe_dump(config))))
        # Each trial checks its own settings.
        fixed = [key for key in new if not key.startswith(("settings.", "inputs."))]
        fixed += [f"inputs.{name}" for name in changed_inputs(stored["inputs"], config["inputs"])]
        if changes := [f"\n  {key}: {old.get(key)} -> {new[key]}" for key in fixed if old.get(key) != new[key]]:
            raise InputError(
                f"{study.path} holds another sweep:{''.join(changes)}\n"
                "Leave these as they were to resume it, or name another folder with --out."
            )


def _text(value: Any) -> str:
    return "null" if value is None else str(value)


def _cell(value: Any) -> Any:
    return value if type(value) in (int, float) else _text(value)
