import pytest
import typer

from benchmarks.manual import as_arguments, documented
from raypipe.cli import app


@pytest.mark.parametrize("words", documented(), ids=" ".join)
def test_a_documented_command_has_these_options(words):
    """`python -m benchmarks manual` runs them."""
    command, arguments = typer.main.get_command(app), as_arguments(words)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("raypipe", arguments).args == []
