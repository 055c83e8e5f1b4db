"""A run's budget in a comparison. Where the rate does not depend on it, a short run is the start of a long one."""

import shutil

from raypipe.runs.folder import RunFolder
from raypipe.settings import Overlay
from raypipe.training.settings import TrainingSettings


def with_budget(training: TrainingSettings, samples: int) -> Overlay:
    """The rounds of an open-ended run keep their length, and those of any other their number."""
    scale = samples / training.samples if _open_ended(training) else 1
    return {"training.samples": samples, "training.rounds": max(1, round(training.rounds * scale))}


def is_start_of(short: TrainingSettings, long: TrainingSettings) -> bool:
    """Of two runs that differ only in their budget. A weight average is updated less often in a longer run."""
    return _open_ended(short) and not short.average and short.steps * long.rounds == long.steps * short.rounds


def take_start(short: RunFolder, long: RunFolder) -> None:
    """Let `long` resume from the end of `short`. The checkpoint appears last, and whole."""
    if short.results() is None or long.checkpoints():
        return
    for file in (short.metrics_file, short.model_file):
        shutil.copyfile(file, long.path / file.name)
    shutil.copytree(short.path / "steering", long.path / "steering", dirs_exist_ok=True)
    last = short.checkpoints()[-1]
    partial = shutil.copytree(last, long.checkpoint_folder / ".partial", dirs_exist_ok=True)
    partial.rename(long.checkpoint_folder / last.name)


def _open_ended(training: TrainingSettings) -> bool:
    return training.schedule == "inverse" and not training.warm_up
