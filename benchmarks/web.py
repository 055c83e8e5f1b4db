"""The web procedure on CIFAR-10N, through Ray, with what each round adds on the clean test images."""

import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from benchmarks.cifar import cleaning_scores, write_training_set
from benchmarks.memory import peaks_by_quarter, watching_memory
from benchmarks.workload import data_folder
from raypipe.cli.options import Set, overlay
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request


def web(
    out: Annotated[Path, Option(help="A new folder for the data and the run.")],
    label_column: str = "worse_label",
    long_tail: Annotated[float, Option(help="Keep this many times fewer of the last class than the first.")] = 1,
    preset: str = "cpu",
    assignments: Set = None,
) -> dict[str, Any]:
    """Train on noisy labels alone; true ones score the label tables and the models afterwards."""
    from raypipe.cluster.web_job import train_web

    given, truth = write_training_set(out, label_column, long_tail)
    began = time.perf_counter()
    asked = overlay(None, assignments, {"data": out / "train.parquet"})
    with watching_memory() as sizes:
        run, results = train_web(Request(out / "run", preset, asked))
    figures = {
        "memory_gb": peaks_by_quarter(sizes),
        "images": len(given),
        "wrong": float((given != truth).mean()),
        "total_s": time.perf_counter() - began,
    }
    for number, round_ in enumerate(results["rounds"]):
        round_ |= cleaning_scores(run, number, given, truth) if number else {}
        round_ |= _test_scores(run, number)
    return figures | results


def _test_scores(run: RunFolder, number: int) -> dict[str, Any]:
    import torch

    from raypipe.settings import build
    from raypipe.training.memory import keep_freed_memory
    from raypipe.training.precision import evaluating
    from raypipe.web.crops import stored_side
    from raypipe.web.decoding import read_packed
    from raypipe.web.ensemble import combine
    from raypipe.web.inference import centre_views
    from raypipe.web.lists import read_list
    from raypipe.web.settings import WebSettings
    from raypipe.web.stages import Round, load_ensemble

    keep_freed_memory()
    stored = run.trained("web")
    settings, device = (
        build(WebSettings, stored["settings"]),
        torch.device("cuda" if torch.cuda.is_available() else "cpu"),
    )
    images, size = (
        read_list(str(data_folder("web/cifar10n")), "test", classes=stored["classes"]),
        settings.backbone.size,
    )
    pixels, shapes, _ = read_packed(images, np.arange(len(images)), stored_side(size), "centre")
    pictures = {"pixels": torch.from_numpy(pixels), "shapes": torch.from_numpy(shapes)}
    batches = centre_views(size, 1, True, pictures).to(device).split(250)
    ensemble = load_ensemble(Round.of(run, number).ensemble_state(settings.checkpoint), settings.backbone, device)
    with evaluating(ensemble):
        alone = torch.stack([torch.cat([member.probabilities(x) for x in batches]) for member in ensemble.members])
    hits = [
        (p.argmax(dim=1).cpu().numpy() == images.labels)
        for p in (combine(alone, ensemble.weights), alone.mean(0), *alone)
    ]
    np.save(Round.of(run, number).path / "test-hits.npy", hits)  # for paired intervals between runs
    layer, average, *models = (float(hit.mean()) for hit in hits)
    return {"test_top1": layer, "test_top1_averaged": average, "test_models_top1": models}
