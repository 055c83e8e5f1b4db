"""How well the first cleaning finds wrong labels, beside plain disagreement and cleanlab on the same predictions."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from benchmarks.cifar import cleaning_scores, f1, write_training_set
from raypipe.cli.options import Set, overlay
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.web.inputs import WebInputs
from raypipe.web.label_table import count_actions
from raypipe.web.reading import map_in_threads
from raypipe.web.settings import WEB, WebSettings


class Cleaned(Exception):
    """Ends the procedure before it fine-tunes."""


def labels(
    out: Annotated[Path, Option(help="A new folder for the data and the run.")],
    label_column: str = "aggre_label",
    outside: Annotated[float, Option(help="Replace this share by pieces of scenery, under their labels.")] = 0,
    assignments: Set = None,
) -> dict[str, Any]:
    """Train the cpu preset's first round in this process, and clean. cleanlab is compared if it is installed."""
    import torch

    from raypipe.training.checkpoints import read_tensors
    from raypipe.training.memory import keep_freed_memory
    from raypipe.web.procedure import Executor, run_procedure
    from raypipe.web.stages import Round

    keep_freed_memory()
    given, truth = write_training_set(out, label_column, outside=outside)
    run, predicted = RunFolder(out), np.zeros((len(given), 10), np.float32)

    def recording_pool(read: Any, open_judge: Any, rows: np.ndarray, batch: int) -> Iterator[Any]:
        judge = open_judge(torch.device("cpu"))
        predict, judge.probabilities = judge.probabilities, lambda loaded: predicted[loaded["row"]]
        for loaded in map_in_threads(read, rows, batch):
            predicted[loaded["row"]] = predict(loaded)
            yield judge(loaded)

    def train_once(work: Any) -> None:
        if predicted.any():
            raise Cleaned
        Executor().train(work)

    asked = overlay(None, assignments, {"data": out / "train.parquet"})
    inputs = WebInputs.open(build(WebSettings, WEB.presets["cpu"], asked))
    with suppress(Cleaned):
        run_procedure(inputs, run, Executor(pool=recording_pool, train=train_once))
    np.savez(out / "out-of-fold.npz", models=predicted)
    figures: dict[str, Any] = count_actions(given, read_tensors(Round.of(run, 1).labels_file)["labels"].numpy())
    figures |= cleaning_scores(run, 1, given, truth)
    figures["out_of_fold_top1"] = float((predicted.argmax(axis=1) == truth)[truth >= 0].mean())
    figures["disagreement_f1"] = f1(predicted.argmax(axis=1) != given, given != truth)
    if find_spec("cleanlab"):
        from cleanlab.filter import find_label_issues

        figures["cleanlab_f1"] = f1(find_label_issues(given, predicted, n_jobs=1), given != truth)
    return figures
