"""`raypipe export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raypipe.s3.paths import address_of


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder written by `pose train` or `web train`.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="New or empty; by default RUN/export.")] = None,
) -> None:
    """Write a run's model as ONNX, checked against torch, and a web run's classifiers for timm."""
    from raypipe.takeaway import export

    written, difference = export.export(run, out)
    print(*map(address_of, written), sep="\n")
    print(f"onnxruntime and torch agree: probabilities differ by at most {difference:.1e}.")
