"""Inception-ResNet-v2's training step and inference on a GPU, with no data loading, beside timm's."""

import copy
import multiprocessing
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from renderers.errors import InputError

INFERENCE_BATCHES = (46, 144, 288)
LEARNING = {"size": 139, "batch": 64, "train": 4096, "held_out": 1024}

_held: dict[str, Any] = {}  # a contender's process keeps it here between warming up and being timed


class Contender(StrEnum):
    # In the order of timing. The first two hold their graphs' memory until then.
    raypipe = "raypipe"
    compiled = "compiled"
    timm = "timm"


def step(
    contender: Annotated[list[Contender] | None, Option(help="By default all; `compiled` takes minutes.")] = None,
    batch: Annotated[int, Option(min=2)] = 300,
    size: Annotated[int, Option(min=75)] = 299,
    steps: Annotated[int, Option(min=0, help="Steps to time.")] = 20,
    profile: Annotated[bool, Option(help="Add each kernel's milliseconds per step.")] = False,
    learn: Annotated[int, Option(min=0, help="Also train raypipe and timm for so many steps on renders.")] = 0,
) -> dict[str, Any]:
    """raypipe's step; timm's in bfloat16, channels-last, with fused SGD; and that compiled whole, as a CUDA graph."""
    import torch

    if not torch.cuda.is_available():
        raise InputError("This benchmark needs a GPU.")
    figures: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    chosen = [name for name in Contender if name in (contender or Contender)]
    with tempfile.TemporaryDirectory() as caches:
        if steps:
            figures |= {"batch": batch, "size": size} | _race(chosen, caches, batch, size, steps, profile)
        if learn:
            with _process(f"{caches}/raypipe") as tuned, _process(f"{caches}/timm") as plain:
                runs = {"raypipe": tuned.submit(_learn, "raypipe", learn), "timm": plain.submit(_learn, "timm", learn)}
                figures["learning"] = LEARNING | {name: run.result() for name, run in runs.items()}
    return figures


def _process(cache: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use_cache, (cache,))


def _use_cache(folder: str) -> None:
    os.environ.update(TRITON_CACHE_DIR=f"{folder}/triton", TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor")


def _race(chosen: list[Contender], caches: str, batch: int, size: int, steps: int, profile: bool) -> dict[str, Any]:
    with ExitStack() as stack:
        processes = {name: stack.enter_context(_process(f"{caches}/{name}")) for name in chosen}
        warming = {name: process.submit(_warm_up, name, batch, size) for name, process in processes.items()}
        figures: dict[str, Any] = {name: {"cold_warm_up_s": seconds.result()} for name, seconds in warming.items()}
        for name, process in processes.items():
            figures[name] |= process.submit(_time, name, steps, profile).result()
            process.shutdown()
    if Contender.raypipe in chosen:
        with _process(f"{caches}/raypipe") as process:
            figures["raypipe"]["cached_warm_up_s"] = process.submit(_warm_up, "raypipe", batch, size).result()
    return figures


def _model(size: int, classes: int) -> Any:
    import torch

    from raypipe.training.settings import BackboneSettings
    from raypipe.web.model import Classifier

    torch.manual_seed(0)
    backbone = BackboneSettings(name="inception_resnet_v2", size=size, pretrained=False)
    return Classifier(backbone, classes, initialise=True).train()


def _trainer(name: str, model: Any, first: dict[str, Any], **options: Any) -> Callable[[dict[str, Any], int], Any]:
    """A function that trains on a batch and returns its loss. All share the fused optimiser and its schedule."""
    import torch
    from torch.nn.functional import cross_entropy

    from raypipe.training.group import Group
    from raypipe.training.optimiser import Optimiser
    from raypipe.training.precision import place
    from raypipe.training.settings import Placement, TrainingSettings
    from raypipe.training.step import Step, compile_blocks

    def losses(model: Any, batch: dict[str, Any]) -> Any:
        return cross_entropy(model(batch["images"]), batch["labels"], reduction="none")

    def plain(batch: dict[str, Any]) -> Any:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = losses(model, batch).mean()
        loss.backward()
        return loss.detach()

    def replay(batch: dict[str, Any]) -> Any:
        for key, tensor in static.items():
            tensor.copy_(batch[key])
        graph.replay()
        return recorded

    device, rows = torch.device("cuda", 0), len(first["labels"])
    torch.backends.cudnn.benchmark = True
    place(model, device, Placement(compile=name == "raypipe"))
    optimiser = Optimiser(model, TrainingSettings(batch=rows, **options))
    gradient: Any = plain
    if name == "raypipe":
        compile_blocks(model.backbone)
        gradient = Step(model, losses, Group(device), Placement(), rows)
        gradient.prepare(first)
    elif name == "compiled":
        model.compile(dynamic=False)
        static, stream, graph = copy.deepcopy(first), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(2):
                plain(static)
        with torch.cuda.graph(graph, stream=stream):
            recorded = plain(static)
        gradient = replay

    def train(batch: dict[str, Any], number: int) -> Any:
        loss = gradient(batch)
        optimiser.apply(number)
        return loss

    return train


def _warm_up(name: str, rows: int, size: int) -> float:
    """Seconds from a built model to the end of its first step."""
    import torch

    model = _model(size, 1000)
    images = torch.randint(256, (rows, size, size, 3), dtype=torch.uint8, device="cuda")
    batch = {"images": images, "labels": torch.randint(1000, (rows,), device="cuda")}
    began = time.perf_counter()
    train = _trainer(name, model, batch, optimiser="sgd", rate=1e-3)
    train(batch, 0).item()
    seconds = time.perf_counter() - began
    torch.cuda.empty_cache()
    _held.update(model=model, batch=batch, train=train)
    return seconds


def _rate(work: Callable[[], Any], images: int, repeats: int) -> float:
    """The median of three spells."""
    import torch

    rates = []
    for count in (2, repeats, repeats, repeats):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        rates.append(images * count / (time.perf_counter() - began))
    return statistics.median(rates[1:])


def _time(name: str, steps: int, profile: bool) -> dict[str, Any]:
    import torch

    from raypipe.training.precision import evaluating

    model, batch, train = _held["model"], _held["batch"], _held["train"]
    figures: dict[str, Any] = {"images_per_s": _rate(lambda: train(batch, 0), len(batch["labels"]), steps)}
    figures["memory_gb"] = torch.cuda.memory_reserved() / 1e9
    if profile:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            train(batch, 0).item()
        spent: Counter[str] = Counter()
        for event in profiler.key_averages():
            spent[event.key[:80]] += event.self_device_time_total
        figures["kernel_ms"] = {kernel: round(us / 1000, 2) for kernel, us in spent.most_common(20)}
    if name != "compiled":
        if name == "timm":
            model.bfloat16().eval()  # faster than autocast, which casts the weights in every pass
        figures["inference_images_per_s"] = rates = {}
        with evaluating(model) if name == "raypipe" else torch.inference_mode():
            for rows in INFERENCE_BATCHES:
                images = batch["images"][torch.arange(rows) % len(batch["labels"])]
                rates[rows] = _rate(lambda images=images: model(images), rows, steps // 2 + 1)  # type: ignore[misc]
    return figures


def _learn(name: str, steps: int) -> dict[str, Any]:
    """Tell the built-in shapes apart, from the same random weights and on the same batches."""
    import torch

    from raypipe import SyntheticViews
    from raypipe.training.precision import evaluating

    size, rows, known = LEARNING["size"], LEARNING["batch"], LEARNING["train"]
    source = SyntheticViews(size=size)
    views = source.sample(known + LEARNING["held_out"])
    images, labels = views.images.cuda(), views.classes.cuda()
    order = torch.randint(known, (steps, rows), generator=torch.Generator().manual_seed(0)).cuda()
    model, first = _model(size, len(source.classes)), {"images": images[:rows], "labels": labels[:rows]}
    train = _trainer(name, model, first, samples=steps * rows, rate=5e-4, warm_up=0.1)
    losses = [train({"images": images[at], "labels": labels[at]}, number).item() for number, at in enumerate(order)]
    with evaluating(model):
        guesses = torch.cat([model(part).argmax(dim=1) for part in images[known:].split(rows)])
    return {
        "first_loss": losses[0],
        "loss_by_tenth": [round(part.mean().item(), 3) for part in torch.tensor(losses).chunk(10)],
        "held_out_accuracy": (guesses == labels[known:]).float().mean().item(),
        "classes": len(source.classes),
    }
