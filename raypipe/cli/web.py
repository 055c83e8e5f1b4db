"""`raypipe web ...`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from raypipe.cli.console import new_app
from raypipe.cli.options import AsJson, Config, Out, Seed, Set, Workers, training_overlay
from raypipe.cli.scores import format_accuracy, format_rounds
from raypipe.s3.paths import address_of

if TYPE_CHECKING:
    from raypipe.web.predictor import Predictor
    from raypipe.web.settings import Kept

app = new_app("Classifiers from noisy web images: balanced, ensembled and relabelled.")

DATA_HELP = "A WebVision folder, a folder per class, a CSV or Parquet; a path or a URI."

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by `web train`.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The column that holds the labels.")]
Mini = Annotated[bool, Option("--mini", help="mini-WebVision: the first 50 classes, from Google.")]
Threshold = Annotated[float | None, Option(min=0, max=1, metavar="P", help="Clean by the published rule.")]
Crops = Annotated[int, Option(metavar="1|10|144", help="Crops per image.")]
Checkpoint = Annotated[
    Literal["top1", "top1-second", "top5", "top5-second"] | None,
    Option(help="Build the ensemble from these checkpoints."),
]


@app.command()
def train(
    data: Annotated[str | None, Argument(metavar="[DATA]", help=f"{DATA_HELP} Else built-in renders.")] = None,
    out: Out = None,
    val: Annotated[str | None, Option(metavar="DATA", help="Chooses checkpoints; else a held-out part.")] = None,
    label_column: LabelColumn = None,
    labels: Annotated[Path | None, Option(metavar="CSV", help="Train on this label table; implies --rounds 0.")] = None,
    mini: Mini = False,
    epochs: Annotated[int | None, Option(help="Before the first cleaning.")] = None,
    models: Annotated[int | None, Option(help="Classifiers in the ensemble.")] = None,
    rounds: Annotated[int | None, Option(help="Of cleaning and fine-tuning.")] = None,
    threshold: Threshold = None,
    preset: Annotated[str | None, Option(help="tiny, cpu, gpu or paper; else gpu or cpu.")] = None,
    config: Config = None,
    assignments: Set = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Train an ensemble, clean the labels, fine-tune, and repeat. The same command again resumes."""
    from raypipe.cluster.web_job import train_web
    from raypipe.runs.request import Request

    if labels:  # cleaning again could undo the user's corrections
        assignments = ["rounds=0", *(assignments or [])]
    run, results = train_web(Request(out, preset, training_overlay("web", locals())))
    print(f"{format_rounds(results)}\n\nRun: {address_of(run.path)}")


@app.command()
def clean(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Receives labels.csv.")],
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Judge by this run's models.")] = None,
    probabilities: Annotated[Path | None, Option(metavar="NPZ", help="Or by an array per model.")] = None,
    label_column: LabelColumn = None,
    threshold: Threshold = None,
    mini: Mini = False,
) -> None:
    """Write a table that keeps, relabels or drops each image."""
    from raypipe.runs.copies import delivering, fetch
    from raypipe.web.label_table import count_actions, write_label_table
    from raypipe.web.lists import read_list
    from raypipe.web.standalone import clean_by_probabilities, new_table

    with delivering(out) as out:
        table = new_table(out)
        if probabilities and not run:
            images = read_list(data, "train", label_column=label_column, mini=mini)
            labels, confidence = clean_by_probabilities(images, fetch(probabilities), threshold)
        elif run and not probabilities:
            from raypipe.cluster.web_job import clean_by_run

            images, labels, confidence = clean_by_run(run, data, label_column, mini, threshold, out / "skipped.csv")
        else:
            raise BadParameter("give either --run or --probabilities")
        out.mkdir(parents=True, exist_ok=True)
        write_label_table(table, images, labels, confidence)
    counts = count_actions(images.labels, labels)
    print(f"{address_of(table)}: {', '.join(f'{n:,} {action}' for action, n in counts.items())}")


@app.command()
def evaluate(
    run: Run,
    data: Data,
    crops: Crops = 1,
    checkpoint: Checkpoint = None,
    label_column: LabelColumn = None,
    as_json: AsJson = False,
) -> None:
    """Score a run's ensemble by top-1 and top-5."""
    scores = _predictor(run, checkpoint).evaluate(data, crops, label_column)
    print(json.dumps(scores, indent=2) if as_json else format_accuracy(scores))


@app.command()
def predict(
    run: Run,
    images: Annotated[list[str], Argument(metavar="IMAGES...", help="Image files, folders, or DATA.")],
    submission: Annotated[Path | None, Option(metavar="FILE", help="Write the challenge's format here.")] = None,
    crops: Crops = 1,
    checkpoint: Checkpoint = None,
) -> None:
    """Print each image's most likely class and its probability."""
    from raypipe.runs.folder import local_result
    from raypipe.tables import tab_cell
    from raypipe.web.lists import read_unlabelled
    from raypipe.web.scores import check_submission, write_submission

    listed = read_unlabelled(images)
    if submission:
        check_submission(local_result(submission), listed.ids.to_pylist())
    predictor = _predictor(run, checkpoint)
    rows, top, probabilities = predictor.predict(listed, crops)
    names = listed.ids.take(rows).to_pylist()
    if submission:
        write_submission(submission, names, top)
        print(submission)
        return
    print("image\tclass\tprobability")
    for name, best, probability in zip(names, top[:, 0], probabilities[:, 0], strict=True):
        print(tab_cell(name), tab_cell(predictor.classes[best]), f"{probability:.3f}", sep="\t")


def _predictor(run: Path, checkpoint: "Kept | None") -> "Predictor":
    from raypipe.runs.copies import fetch_run
    from raypipe.web.predictor import Predictor

    return Predictor(fetch_run(run, model_only=checkpoint is None), checkpoint)
