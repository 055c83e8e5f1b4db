"""Results go to standard output, progress and errors to standard error."""

import io
import logging
import sys
from collections.abc import Callable

import typer

from raypipe.interrupts import interruptible
from raypipe.runs import RunFailed, explain, is_full_disk
from raypipe.s3.paths import with_addresses
from renderers.errors import InputError


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_addresses(super().format(record))


def new_app(help: str | None = None) -> typer.Typer:
    return typer.Typer(help=help, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def run_app(app: typer.Typer) -> None:
    """Bad input exits with 2 and a failed run with 1, neither with a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for package in ("raypipe", "renderers"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler()], False
        logger.handlers[0].setFormatter(_Formatter())
        logger.setLevel(logging.INFO)
    try:
        with interruptible():
            app()
    except (InputError, RunFailed, OSError) as error:
        print(f"Error: {with_addresses(explain(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunFailed) or is_full_disk(error) else 2)


def run_job(command: Callable[..., None]) -> None:
    """Run one command as a script of its own."""
    app = new_app()
    app.command()(command)
    run_app(app)
