"""A comparison: a run for each arm, budget and seed, and what they say together."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from raypipe.runs.copies import fetch_inputs, fetch_photos
from raypipe.runs.request import Request
from raypipe.s3.paths import address_of
from raypipe.settings import Overlay, build, merge
from raypipe.studies.arms import PAIRED, parse_arms, without_rule
from raypipe.studies.budgets import is_start_of, with_budget
from raypipe.studies.costs import run_costs
from raypipe.studies.folder import RESOURCES, Study, Trial, refuse_keys
from raypipe.studies.plots import draw_curves, draw_differences
from raypipe.studies.statistics import Bootstrap, bootstrap_p, cost_to_reach, estimate, paired_t_p
from raypipe.studies.subjects import Metric, Subject, TestSet, find_metric
from raypipe.tables import write_table
from renderers.errors import InputError

COSTS = ("renders", "probes", "seconds")
WITHOUT_TARGET = ("uniform", "published", "adaptive")
WITH_TARGET = ("uniform", "prior-at-prediction", "prior", "published", "adaptive")


@dataclass(frozen=True)
class ComparisonRequest:
    arms: Sequence[str] = ()
    budgets: Sequence[int] = ()  # training samples; by default a quarter, a half and all of the settings'
    seeds: int = 3
    tests: Sequence[Path] = ()
    reference: str | None = None  # by default the first arm
    reach: Sequence[str] = ()  # SCORE=LEVEL
    inherited: Sequence[str] = ()  # keys that a config file chose for its own policy


@dataclass(frozen=True)
class Comparison:
    study: Study
    subject: Subject
    runs: dict[str, list[list[Trial]]]  # by arm, budget and seed
    test: TestSet
    reference: str
    levels: dict[str, float]
    inputs: Any  # the first arm's
    config: Overlay

    @classmethod
    def open(
        cls, subject: Subject, request: Request, asked: ComparisonRequest, choose_preset: Callable[[], str]
    ) -> "Comparison":
        """Checks everything, and writes nothing. Arms, budgets, seeds and tests may change; a run's settings not."""
        study, preset = Study.open("compare", subject, request, choose_preset)
        layers = study.defaults(subject, preset), request.overlay
        base: Any = build(subject.settings, *layers)
        arms = parse_arms(asked.arms or (WITH_TARGET if getattr(base, "target", None) else WITHOUT_TARGET))
        reference, levels = asked.reference or next(iter(arms)), dict(_level(subject, spec) for spec in asked.reach)
        if reference not in arms:
            raise InputError(f"--reference {reference}: choose one of the arms, {', '.join(arms)}.")
        batch, samples = base.training.batch, base.training.samples
        budgets = sorted(set(asked.budgets) or {math.ceil(samples / part / batch) * batch for part in (4, 2, 1)})
        seeds = list(range(base.seed, base.seed + asked.seeds))
        # The comparison scores the test itself, because it needs each object's error.
        named = asked.tests or filter(None, [getattr(base, "test", None)])
        tests = [fetch_photos(path).expanduser().resolve() for path in named]
        untested = {"test": None} if "test" in subject.settings.model_fields else {}

        def settings(arm: str, budget: int, seed: int) -> Any:
            common = without_rule(layers[0], arms[arm]), without_rule(layers[1], arms[arm], asked.inherited)
            own: Any = build(subject.settings, *common, untested, arms[arm], {"seed": seed})
            return build(subject.settings, own.model_dump(mode="json"), with_budget(own.training, budget))

        for arm, overlay in arms.items():
            refuse_keys(f"--arm {arm}", overlay, PAIRED, "arms are paired on these")
            refuse_keys(f"--arm {arm}", overlay, RESOURCES, "all runs get the same resources")
        fetch_inputs(*(settings(arm, budgets[0], seeds[0]) for arm in arms))
        with _each_message_once():
            inputs = {arm: subject.open_inputs(settings(arm, budgets[0], seeds[0])) for arm in arms}
        first = next(iter(inputs.values()))
        test, digests = subject.open_test(first, tests), {arm: inputs[arm].digests() for arm in arms}

        def trial(arm: str, budget: int, seed: int) -> Trial:
            run = study.trial(f"{arm}_{budget}_seed{seed}")
            made = Trial(subject, run, preset, settings(arm, budget, seed), score=test.score)
            made.check()
            run.check_inputs(digests[arm])
            return made

        for opened in inputs.values():
            test.check(opened)
        runs = {arm: _chained([[trial(arm, budget, seed) for seed in seeds] for budget in budgets]) for arm in arms}
        config = {
            "task": "compare",
            "of": subject.recipes.task,
            "preset": preset,
            "arms": {arm: merge(overlay) for arm, overlay in arms.items()},
            "budgets": budgets,
            "seeds": seeds,
            "tests": list(map(address_of, tests)),
            "settings": base.model_dump(mode="json"),
        }
        return cls(study, subject, runs, test, reference, levels, first, config)

    def pending(self) -> list[Trial]:
        """The longest first, so that no worker ends alone. Arms take turns, and so meet the same load."""
        trials = [trial for budgets in self.runs.values() for seeds in budgets for trial in seeds]
        trials.sort(key=lambda trial: (-trial.settings.training.samples, trial.settings.seed))
        return [trial for trial in trials if trial.run.results() is None or not self.test.is_scored(trial.run)]

    def batches(self) -> list[list[Trial]]:
        """The pending trials; budget by budget, if some go on from others."""
        trials = self.pending()
        if not any(trial.base for trial in trials):
            return [trials]
        return [[x for x in trials if x.settings.training.samples == budget] for budget in self.config["budgets"]]

    def summarise(self) -> dict[str, Any]:
        """Writes the results, a table of the runs, and the plots."""
        arms = {arm: {"points": [self._point(seeds) for seeds in budgets]} for arm, budgets in self.runs.items()}
        bootstrap = Bootstrap(self.test.classes, len(self.config["seeds"]))
        outcomes = {
            arm: [[self.test.outcomes(trial.run) for trial in seeds] for seeds in budgets]
            for arm, budgets in self.runs.items()
        }
        metrics = self.subject.compared
        results = {
            "reference": self.reference,
            "seeds": self.config["seeds"],
            "objects": len(self.test.classes),
            "metrics": {m.name: m.described() | self._add_scores(arms, m, bootstrap, outcomes) for m in metrics},
            "arms": arms,
            "plots": ["curves.png", *["differences.png"] * (len(arms) > 1)],
        }
        rows = (
            (arm, point["samples"], seed, *(run[cost] for cost in COSTS), *(run[m.name] for m in metrics))
            for arm in arms
            for point in arms[arm]["points"]
            for seed, run in zip(self.config["seeds"], point["runs"], strict=True)
        )
        write_table(self.study.path / "runs.csv", ("arm", "samples", "seed", *COSTS, *(m.name for m in metrics)), rows)
        for draw, name in zip((draw_curves, draw_differences), results["plots"], strict=False):
            draw(results, self.study.path / name)
        self.study.store_results(results)
        return results

    def _point(self, seeds: list[Trial]) -> dict[str, Any]:
        runs: list[dict[str, Any]] = [{"run": f"runs/{trial.name}", **run_costs(trial.run)} for trial in seeds]
        return {
            "samples": seeds[0].settings.training.samples,
            **{cost: float(np.mean([run[cost] for run in runs])) for cost in COSTS},
            "published": self.subject.published(seeds[0].settings, self.test.classes),
            "scores": {},
            "differences": {},
            "runs": runs,
        }

    def _add_scores(self, arms: dict[str, Any], metric: Metric, bootstrap: Bootstrap, outcomes: Any) -> dict[str, Any]:
        """Adds one metric to every arm, and returns the level that they are to reach."""
        scored = {
            arm: [
                bootstrap.scores(np.array([run[metric.outcome] for run in seeds]), metric.reduce, metric.by_class)
                for seeds in outcomes[arm]
            ]
            for arm in arms
        }
        final = scored[self.reference][-1][1]
        levels = np.full_like(final, self.levels[metric.name]) if metric.name in self.levels else final
        for arm, entry in arms.items():
            for point, (each, draws), theirs in zip(entry["points"], scored[arm], scored[self.reference], strict=True):
                point["scores"][metric.name] = estimate(draws)
                for run, score in zip(point["runs"], each.tolist(), strict=True):
                    run[metric.name] = score
                if arm != self.reference:
                    p_values = {"p": bootstrap_p(draws - theirs[1]), "p_seeds": paired_t_p(each - theirs[0])}
                    point["differences"][metric.name] = estimate(draws - theirs[1]) | p_values
            curves, goal = metric.sign * np.array([draws for _, draws in scored[arm]]), metric.sign * levels
            costs = {cost: np.array([point[cost] for point in entry["points"]]) for cost in ("renders", "seconds")}
            needed: dict[str, Any] = {cost: estimate(cost_to_reach(costs[cost], curves, goal)) for cost in costs}
            entry.setdefault("reach", {})[metric.name] = needed | {"at_most": bool(curves[0, 0] >= goal[0] - 1e-9)}
        return {"level": float(levels[0])}


def _chained(budgets: list[list[Trial]]) -> list[list[Trial]]:
    """One arm's trials, each pointed at the run of the budget before if it can go on from there."""
    return budgets[:1] + [
        [
            replace(long, base=short.run) if is_start_of(short.settings.training, long.settings.training) else long
            for short, long in zip(*pair, strict=True)
        ]
        for pair in pairwise(budgets)
    ]


@contextmanager
def _each_message_once() -> Iterator[None]:
    seen: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        seen[record.getMessage()] += 1
        return seen[record.getMessage()] == 1

    with ExitStack() as stack:
        for handler in logging.getLogger("raypipe").handlers[:1]:
            handler.addFilter(is_new)
            stack.callback(handler.removeFilter, is_new)
        yield


def _level(subject: Subject, spec: str) -> tuple[str, float]:
    name, _, text = spec.rpartition("=")
    metric = find_metric(subject.compared, name.strip() or subject.compared[0].name, "--reach")
    try:
        level = float(text)
    except ValueError:
        level = math.nan
    if not math.isfinite(level):
        raise InputError(f"--reach {spec}: write it as SCORE=NUMBER, such as {metric.name}=0.5.")
    return metric.name, level
