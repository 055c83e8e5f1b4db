"""What a dataset takes from a trained pose run: its scene, and where it last drew its views."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors

from raypipe.pose.buckets import BucketGrid
from raypipe.runs.folder import RunFolder
from raypipe.settings import Overlay, build, flatten
from renderers.errors import InputError

# Not the augmentation: a dataset's objects keep their shape and colours unless that is asked for.
SCENE = ("shapes_per_class", "backgrounds", "buckets", "views.distance", "views.tilt_deg", "views.any_tilt")
MESHES = ("meshes", "up", "front")


def settings_of_run(run: Path, *, with_meshes: bool) -> Overlay:
    taken = SCENE + MESHES * with_meshes
    stored = flatten(RunFolder(run).trained("pose")["settings"])
    return {key: value for key, value in stored if key in taken or key.partition(".")[0] in taken}


def final_probabilities(run: Path, classes: Sequence[str], grid: BucketGrid) -> np.ndarray:
    """Of each bucket of these classes, as the run's last checkpoint has them."""
    stored, checkpoints = RunFolder(run).trained("pose"), RunFolder(run).checkpoints()
    if build(BucketGrid, stored["settings"]["buckets"]) != grid:
        raise InputError(f"{run} has other buckets than these settings. Leave them as the run has them.")
    if unknown := [name for name in classes if name not in stored["classes"]]:
        raise InputError(
            f"{run} was not trained on the class {unknown[0]!r}. Name meshes of its classes: "
            f"{', '.join(stored['classes'])}."
        )
    if not checkpoints:
        raise InputError(f"{run} has no checkpoint, which is where its distribution is kept. Restore it from a copy.")
    file = checkpoints[-1] / "sampler.safetensors"
    try:
        with safetensors.safe_open(file, "numpy") as sampler:  # `read_sampler` would import torch
            by_class = sampler.get_tensor("probabilities")[-1].reshape(len(stored["classes"]), grid.per_class)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{file}: missing or damaged ({error}). Restore it from a copy.") from error
    chosen = by_class[[stored["classes"].index(name) for name in classes]].ravel()
    return chosen / chosen.sum()
