"""`raypipe digits ...`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from raypipe.cli.console import new_app
from raypipe.cli.options import Config, Out, Seed, Set, Workers, training_overlay
from raypipe.cli.scores import format_errors
from raypipe.s3.paths import address_of

app = new_app("SampleAhead's MNIST experiment.")


@app.command()
def train(
    out: Out = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="MNIST's four files; else it is downloaded.")] = None,
    samples: Annotated[int | None, Option(help="Images to train on: 640,000 are 10,000 steps.")] = None,
    preset: Annotated[str | None, Option(help="tiny, cpu, gpu or paper; else gpu or cpu.")] = None,
    config: Config = None,
    assignments: Set = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Train LeNet on transformed digits that SampleAhead steers. The same command again resumes."""
    from raypipe.cluster.digits_job import train_digits
    from raypipe.runs.request import Request

    run, results = train_digits(Request(out, preset, training_overlay("digits", locals())))
    print(f"{format_errors(results)}\n\nRun: {address_of(run.path)}")
