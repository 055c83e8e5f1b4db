"""Reading, decoding and augmenting JPEG files, with no network behind them."""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from itertools import count
from typing import Annotated, Any

import numpy as np
import psutil
from typer import Option

from benchmarks.web_workload import CORES, Files, Photos, Work, family, gpu_settings, jpeg_files, steady_rate
from raypipe.cli.options import Set
from raypipe.cluster.plan import Plan, make_plan
from raypipe.cluster.session import Session
from raypipe.runs.folder import RunFolder
from raypipe.web.settings import WebSettings


def web_input(
    work: Work,
    photos: Photos = None,
    files: Files = 30_000,
    shorter: Annotated[int, Option(help="The files' shorter side.")] = 256,
    seconds: float = 5,
    periods: Annotated[int, Option(help="Time this many more periods, with the memory after each.")] = 0,
    assignments: Set = None,
) -> dict[str, Any]:
    """The training task's own stream, through Ray Data, the prefetcher and the augmentation, beside a DataLoader."""
    data = jpeg_files(work, photos, files, shorter)

    import torch

    from benchmarks import web_peers
    from raypipe.training.memory import keep_freed_memory

    settings = gpu_settings(data, ["epochs=1000000", *(assignments or [])])
    gpu = settings.placement.device == "cuda"
    torch.set_num_threads(1)
    keep_freed_memory()  # for the peer's workers too
    figures: dict[str, Any] = {
        "device": torch.cuda.get_device_name() if gpu else "cpu",
        "cores": CORES,
        "mean_file_kb": np.mean([file.stat().st_size for file in data.glob("00*/*")]) / 1000,
    }
    # Workers each make whole batches, so a quarter of one times them more finely at no cost.
    stream: Any = web_peers.augmented(data, settings, max(1, settings.training.batch // 4))
    with closing(stream):
        figures["dataloader"] = steady_rate(stream, seconds, web_peers.loader_workers(settings))
    with Session() as session:
        placement = settings.placement.model_copy(update={"workers": 1})
        plan = make_plan(session.nodes(), placement, settings.training.batch, renders=False)
        session.connect()
        torch.set_num_threads(plan.worker_cpus if gpu else 1)
        with closing(_augmented(settings, plan, RunFolder(work))) as stream:
            figures["raypipe"] = steady_rate(stream, seconds, plan.loaders) | {"readers": plan.loaders}
            figures["periods"] = [
                steady_rate(stream, seconds, plan.loaders) | {"memory_gb": _memory_gb()} for _ in range(periods)
            ]
    for name in ("images_per_s", "images_per_cpu_s"):
        figures[f"ratio_of_{name}"] = figures["raypipe"][name] / figures["dataloader"][name]
    return figures


def _augmented(settings: WebSettings, plan: Plan, run: RunFolder) -> Generator[int, None, None]:
    import torch

    from raypipe.cluster.data import Readers
    from raypipe.training.group import Group
    from raypipe.training.prefetch import Prefetcher
    from raypipe.web.crops import stored_side
    from raypipe.web.inputs import WebInputs
    from raypipe.web.survey import Survey
    from raypipe.web.task import Stage, WebTask

    inputs, device = WebInputs.open(settings), torch.device(0 if plan.gpu else "cpu")
    nothing = np.zeros(len(inputs.images), np.int8)
    stage = Stage(inputs, Survey(nothing, nothing, nothing[:0]), run, 0, inputs.labels)
    readers, batch = (
        Readers(plan.loaders, plan.loader_cpus, stored_side(settings.backbone.size)),
        settings.training.batch,
    )
    with ExitStack() as stack:
        streams = stack.enter_context(ExitStack())

        def read(*arguments: Any) -> Any:
            return streams.enter_context(closing(readers.map(*arguments)))

        task, prefetch = WebTask(stage, 0, Group(device), read), stack.enter_context(closing(Prefetcher(device)))
        stack.callback(prefetch.fetch, {})  # waits for what was requested, so that reading ends before Ray does
        for shard in prefetch(task.request(start, batch) for start in count(0, batch)):
            yield len(task.augmented(shard))


def _memory_gb() -> float:
    """Of all processes, with shared pages counted once."""
    total = 0
    for process in family():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e9
