"""`raypipe export`: a run's model in forms that need no raypipe. Only what has been checked is published."""

import json
import logging
import shutil
import tempfile
from pathlib import Path

from raypipe.runs.copies import delivering
from raypipe.runs.folder import RunFolder
from raypipe.settings import Overlay
from raypipe.takeaway.graphs import Graph, PoseGraph, WebGraph
from raypipe.takeaway.timm_folders import timm_agrees, write_timm
from raypipe.takeaway.trained import open_trained
from renderers.errors import InputError

log = logging.getLogger(__name__)


def export(path: Path, out: Path | None = None) -> tuple[list[Path], float]:
    """What was written, and the largest difference in a probability between onnxruntime and torch."""
    run, stored = open_trained(path)
    with delivering(out or run.path / "export") as folder:
        return _export(run, stored, folder.expanduser())


def _export(run: RunFolder, stored: Overlay, out: Path) -> tuple[list[Path], float]:
    _refuse_taken(out)
    from raypipe.takeaway.onnx_files import check_onnx, write_onnx

    try:
        graph: Graph = (PoseGraph if stored["task"] == "pose" else WebGraph)(run, stored).eval()
    except (RuntimeError, KeyError) as error:
        raise InputError(f"{run.model_file} is not the model that {run.config_file} describes.") from error
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out) as name:
        staged = Path(name)
        log.info("Writing ONNX")
        write_onnx(graph, staged / "model.onnx")
        log.info("Checking it against torch")
        difference = check_onnx(graph, staged / "model.onnx")
        (staged / "model.json").write_text(json.dumps(graph.description, indent=2))
        if isinstance(graph, WebGraph):
            _write_members(graph, staged)
        _refuse_taken(out)
        return [entry.rename(out / entry.name) for entry in sorted(staged.iterdir())], difference


def _refuse_taken(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(not entry.name.startswith(".") for entry in out.iterdir())):
        raise InputError(f"{out} already exists, and is never overwritten. Name a new or empty folder with --out.")


def _write_members(graph: WebGraph, staged: Path) -> None:
    if graph.backbone.name == "alexnet":
        log.warning("timm has no alexnet, so only ONNX is written.")
        return
    (images,) = graph.examples(3, seed=3)
    for index, member in enumerate(graph.ensemble.members):
        folder = staged / f"timm-{index}"
        try:
            write_timm(member, graph.backbone, graph.description["classes"], folder)
            agrees = timm_agrees(member, folder, images)
        except (RuntimeError, TypeError, ValueError):  # timm cannot build or load it this way
            agrees = False
        if not agrees:
            shutil.rmtree(folder, ignore_errors=True)
            log.warning(f"timm's own {graph.backbone.name} answers differently, so {folder.name} is left out.")
