"""`raypipe report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def report(run: Annotated[Path, Argument(metavar="RUN", help="A run, a sweep or a comparison.")]) -> None:
    """Write RUN/report.html, one offline page about a finished or unfinished run, and print its path."""
    from raypipe.report.writing import write_report
    from raypipe.runs.folder import RunFolder

    print(write_report(RunFolder(run.expanduser().resolve())))
