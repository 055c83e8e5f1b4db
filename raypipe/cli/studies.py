"""`raypipe compare` and `raypipe sweep`."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from raypipe.cli.options import (
    AsJson,
    Backgrounds,
    Config,
    Front,
    Meshes,
    Real,
    Seed,
    Set,
    Target,
    Up,
    ViewPrior,
    WholeSphere,
    inherited_rule,
    training_overlay,
)
from raypipe.cli.study_tables import format_comparison, format_sweep
from raypipe.cli.web import LabelColumn, Mini
from raypipe.s3.paths import address_of

Data = Annotated[Path | None, Option(metavar="DIR", help="For digits: MNIST's four files; else it is downloaded.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The study's folder; by default one under $RAYPIPE_RUNS.")]
Preset = Annotated[str | None, Option(help="One of the task's; else gpu or cpu.")]
Workers = Annotated[int | None, Option(help="Data-parallel workers in each run; 1 by default.")]
Concurrency = Annotated[int | None, Option(min=1, metavar="N", help="The most runs at once; else all that fit.")]
PerGpu = Annotated[int, Option(min=1, max=100, metavar="N", help="Runs that share each GPU.")]


def compare(
    task: Annotated[Literal["pose", "digits"], Argument()],
    data: Data = None,
    out: Out = None,
    arms: Annotated[
        list[str] | None,
        Option(
            "--arm",
            metavar="ARM",
            help="uniform, prior-at-prediction, prior, published, adaptive, or 'NAME: key=value ...'; can be repeated.",
        ),
    ] = None,
    budgets: Annotated[str | None, Option(metavar="N,N,...", help="Images to train on, in a run each.")] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Paired seeds, from --seed on.")] = 3,
    tests: Annotated[list[Path] | None, Option("--test", metavar="PHOTOS", help="Several are pooled.")] = None,
    reference: Annotated[str | None, Option(metavar="ARM", help="What the others face; else the first.")] = None,
    reach: Annotated[list[str] | None, Option(metavar="SCORE=LEVEL", help="Else the reference's last.")] = None,
    meshes: Meshes = None,
    backgrounds: Backgrounds = None,
    view_prior: ViewPrior = None,
    real: Real = None,
    target: Target = None,
    val: Annotated[Path | None, Option(metavar="PHOTOS", help="Photos that choose each run's best round.")] = None,
    up: Up = None,
    front: Front = None,
    whole_sphere: WholeSphere = False,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
    seed: Seed = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    per_gpu: PerGpu = 1,
    as_json: AsJson = False,
) -> None:
    """Compare sampling policies, or any settings, at equal budgets. The same command again resumes."""
    from raypipe.cluster import study_job
    from raypipe.cluster.plan import Sharing
    from raypipe.runs.request import Request
    from raypipe.studies.comparison import ComparisonRequest

    settings = training_overlay(task, locals())
    inherited = inherited_rule(config, assignments)
    asked = ComparisonRequest(
        arms or (), _parse_budgets(budgets), seeds, tests or (), reference, reach or (), inherited
    )
    study, results = study_job.compare(task, Request(out, preset, settings), asked, Sharing(concurrency, per_gpu))
    _print(results, as_json, format_comparison(results), study.path, "runs.csv")


def sweep(
    task: Annotated[Literal["pose", "digits", "web"], Argument()],
    images: Annotated[str | None, Argument(metavar="[DATA]", help="For web: as `web train` takes it.")] = None,
    data: Data = None,
    out: Out = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUES",
            help="A,B,C or LOW..HIGH or log:LOW..HIGH; can be repeated. Else alpha and beta, or the threshold.",
        ),
    ] = None,
    trials: Annotated[int | None, Option(min=1, metavar="N", help="By default the grid, or 16 with a range.")] = None,
    metric: Annotated[str | None, Option(metavar="SCORE", help="The validation score that ranks them.")] = None,
    early_stopping: Annotated[bool, Option(help="Stop the worse half at 25% and at 50% of their training.")] = True,
    val: Annotated[str | None, Option(metavar="PHOTOS|DATA", help="What the trials are ranked on.")] = None,
    test: Annotated[Path | None, Option(metavar="PHOTOS", help="Kept from the trials, for best.yaml.")] = None,
    meshes: Meshes = None,
    backgrounds: Backgrounds = None,
    view_prior: ViewPrior = None,
    real: Real = None,
    target: Target = None,
    samples: Annotated[int | None, Option(help="For pose and digits: images to train on.")] = None,
    label_column: LabelColumn = None,
    mini: Mini = False,
    epochs: Annotated[int | None, Option(help="For web: before the first cleaning.")] = None,
    models: Annotated[int | None, Option(help="For web: classifiers in the ensemble.")] = None,
    rounds: Annotated[int | None, Option(help="For web: of cleaning and fine-tuning.")] = None,
    up: Up = None,
    front: Front = None,
    whole_sphere: WholeSphere = False,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
    seed: Seed = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    per_gpu: PerGpu = 1,
    as_json: AsJson = False,
) -> None:
    """Search settings with Ray Tune, and write the best as a config. The same command again resumes."""
    from raypipe.cluster import study_job
    from raypipe.cluster.plan import Sharing
    from raypipe.runs.request import Request
    from raypipe.studies.sweep import SweepRequest

    request = Request(out, preset, training_overlay(task, locals() | {"data": images or data}))
    asked = SweepRequest(vary or (), trials, metric, early_stopping, inherited_rule(config, assignments))
    study, results = study_job.sweep(task, request, asked, Sharing(concurrency, per_gpu))
    _print(results, as_json, format_sweep(results), study.path, "best.yaml, trials.csv")


def _parse_budgets(text: str | None) -> list[int]:
    found = [re.fullmatch(r"\s*([1-9][0-9]*)(k?)\s*", part) for part in text.split(",")] if text else []
    if not all(found):
        raise BadParameter("give numbers of images, such as 48000,96000 or 48k,96k", param_hint="--budgets")
    return [int(part[1]) * (1000 if part[2] else 1) for part in found if part]


def _print(results: dict[str, Any], as_json: bool, table: str, folder: Path, files: str) -> None:
    text = f"{table}\n\nStudy: {address_of(folder)}\nFiles: {files}, results.json, {', '.join(results['plots'])}"
    print(json.dumps(results, indent=2) if as_json else text)
