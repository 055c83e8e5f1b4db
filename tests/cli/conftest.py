import logging
import sys
from types import SimpleNamespace

import pytest

from raypipe.cli import main


@pytest.fixture
def raypipe(capsys, monkeypatch):
    """Runs the command in this process, where starting Ray fails the test."""
    monkeypatch.setattr("raypipe.cluster.session.Session.connect", lambda _: pytest.fail("Ray was started"))
    for logger in map(logging.getLogger, ("raypipe", "renderers")):
        for name in ("handlers", "propagate", "level"):
            monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["raypipe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=out, err=err)

    return run
