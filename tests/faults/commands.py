"""The command in a process of its own, on a Ray that it starts by itself."""

import signal
import sys
from contextlib import contextmanager

import psutil

from benchmarks.nodes import family, kill, wait_for

RAYPIPE = [sys.executable, "-c", "from raypipe.cli import main; main()"]


class Running:
    def __init__(self, process, output):
        self.process, self._output = process, output

    @property
    def said(self):
        return self._output.read_text()

    def until(self, found):
        def look():
            assert self.process.poll() is None, self.said
            return found()

        return wait_for(look)


@contextmanager
def running(output, *arguments):
    def heed_ctrl_c():  # a shell's background jobs ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with output.open("w") as file:
        command = [*RAYPIPE, *map(str, arguments)]
        process = psutil.Popen(command, stdout=file, stderr=file, process_group=0, preexec_fn=heed_ctrl_c)
    try:
        yield Running(process, output)
    finally:
        kill(family(process))
        process.wait()
