"""A pose run whose actors, workers, node and driver are killed at random."""

import logging
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import Annotated, Any

import psutil
from typer import Option

from benchmarks import nodes
from benchmarks.memory import peaks_by_quarter, watching_memory
from raypipe.runs import RunFailed
from raypipe.runs.folder import RunFolder
from renderers.errors import InputError

log = logging.getLogger("raypipe.benchmarks")

TITLES = {"render actor": "RenderActor", "sampler": "SampleAhead", "worker": "RayTrainWorker"}
KINDS = (*TITLES, "node", "driver")
STEPS_PER_MINUTE = 150


class Victim:
    """A job on a cluster. Only a killed driver is started again; any other end of it but success is an error."""

    def __init__(self, cluster: nodes.Cluster, command: list[str], run: RunFolder, output: Path) -> None:
        self._cluster, self._command, self._run, self._output = cluster, command, run, output
        self.start()

    def start(self) -> None:
        with self._output.open("a") as file:
            self.driver = psutil.Popen(self._command, env=self._cluster.environment, stdout=file, stderr=file)

    def finished(self) -> bool:
        if self.driver.poll():
            raise RunFailed(f"The job failed. {self._output} ends:\n{self._output.read_text()[-3000:]}")
        return self.driver.returncode == 0

    def processes(self, kind: str) -> list[psutil.Process]:
        return nodes.titled(self._cluster.node, TITLES[kind])

    def await_checkpoint(self) -> None:
        before = self._run.checkpoints()[-1:]
        nodes.wait_for(lambda: self.finished() or self._run.checkpoints()[-1:] > before, 900)

    def strike(self, kind: str) -> bool:
        """False if there was nothing of that kind to kill."""
        if kind == "node":
            self._cluster.kill_node()
            self._cluster.add_node()
        elif kind == "driver":
            orphans = self.processes("worker")
            self.close()
            psutil.wait_procs(orphans, timeout=60)  # a job that finds no free CPU is refused
            self.start()
        else:
            nodes.kill(found := self.processes(kind))
            return bool(found)
        return True

    def close(self) -> None:
        nodes.kill([self.driver])
        self.driver.wait()


def chaos(
    out: Annotated[Path, Option(help="A new folder.")], minutes: float = 30, seed: int = 0, calm_s: float = 30
) -> dict[str, Any]:
    """Samples lost and repeated, against a run that nothing disturbed, and the whole cluster's memory.

    Training is paced to last `minutes`. Kills come up to `calm_s` apart, counted from the first checkpoint after the
    last one; one in four instead falls into the recovery from the last.
    """
    from benchmarks import ledger

    if out.exists():
        raise InputError(f"{out} exists. Name a new folder.")
    (out := out.resolve()).mkdir(parents=True)
    run, rng, kills = RunFolder(out / "run"), random.Random(seed), Counter[str]()
    samples = round(minutes * STEPS_PER_MINUTE) * ledger.BATCH
    with nodes.cluster() as cluster, watching_memory() as sizes:
        began = time.time()
        command = ledger.command(run.path, out / "ledger", samples, deadline := began + 60 * minutes)
        with closing(Victim(cluster, command, run, out / "job.log")) as job:
            for number, (last, kind) in enumerate(pairwise(chain([""], _shuffled(rng)))):
                if number % 4 != 3 or {last, kind} == {"driver", "node"}:  # a job that finds no node is refused
                    job.await_checkpoint()
                pause = rng.uniform(0, calm_s)
                if time.time() + pause > deadline:
                    break
                time.sleep(pause)
                if not job.finished() and job.strike(kind):
                    kills[kind] += 1
                    log.info(f"{time.time() - began:5.0f} s: killed the {kind}")
            nodes.wait_for(job.finished, 900 + 60 * minutes)
        took = time.time() - began
    quarters = [sizes[len(sizes) * n // 4 : len(sizes) * (n + 1) // 4] for n in range(4)]
    return {
        "minutes": round(took / 60, 1),
        "kills": {kind: kills[kind] for kind in KINDS},
        **ledger.audit(run, out / "ledger", out / "undisturbed"),
        "peak_gb_by_quarter": peaks_by_quarter(sizes),
        "median_gb_by_quarter": [round(statistics.median(quarter), 2) for quarter in quarters],
    }


def _shuffled(rng: random.Random) -> Iterator[str]:
    """Every kind comes soon. Then drivers and nodes are spared a while, since their ends would hide a leak."""
    yield from rng.sample(KINDS, len(KINDS))
    while True:
        yield from rng.sample([*TITLES] * 3 + ["node", "driver"], 11)
