"""`raypipe report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from raypipe.s3.paths import address_of


def report(run: Annotated[Path, Argument(metavar="RUN", help="A run, a sweep or a comparison.")]) -> None:
    """Write RUN/report.html, one offline page about a finished or unfinished run, and print its path."""
    from raypipe.report.writing import write_report
    from raypipe.runs.copies import fetch_run, send
    from raypipe.runs.folder import RunFolder

    page = write_report(RunFolder(fetch_run(run).expanduser().resolve()))
    send(page)
    print(address_of(page))
