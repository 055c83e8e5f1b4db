"""What making a stored run and checking it share: where it was made, training without Ray, and asking its model."""

import zipfile
from pathlib import Path
from unittest import mock

import torch

import raypipe
import tests.stored.network  # noqa: F401
from raypipe.pose.inputs import PoseInputs
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.pose.task import train_worker
from raypipe.sampleahead.supply import LocalSupply
from raypipe.training.group import Group
from raypipe.web.inputs import WebInputs
from raypipe.web.procedure import Executor, run_procedure
from raypipe.web.settings import WEB, WebSettings

MADE_IN = Path("/tmp/raypipe-stored")  # configs name their inputs under it
TASKS = {
    "pose": (POSE, PoseSettings, PoseInputs),
    "shapes": (POSE, PoseSettings, PoseInputs),
    "web": (WEB, WebSettings, WebInputs),
}


def unpack(version, folder):
    with zipfile.ZipFile(Path(__file__).with_name(f"format-{version}.zip")) as archive:
        archive.extractall(folder)
    for config in folder.glob("*/config.yaml"):
        config.write_text(config.read_text().replace(str(MADE_IN), str(folder)))
    return folder


def reopen(name, request):
    """As a job does before it starts Ray."""
    recipes, kind, opener = TASKS[name]
    run, preset, settings = recipes.resolve(kind, request, lambda: "tiny")
    inputs = opener.open(settings)
    run.check_inputs(inputs.digests())
    run.path.mkdir(exist_ok=True)
    run.store(recipes.config(preset, settings, inputs.classes, inputs.digests()))
    return run, inputs


def train(run, inputs):
    if isinstance(inputs, WebInputs):
        run.store_results(run_procedure(inputs, run, Executor()))
    else:
        run.store_results(train_worker(inputs, run, Group(torch.device("cpu")), LocalSupply))


@mock.patch("torch.cpu._is_avx512_bf16_supported", lambda: False)
@mock.patch("torch.cuda.is_available", lambda: False)
def answers(root, name):
    """In float32 on a CPU, so that every machine gives the same."""
    model, photos = raypipe.load(root / name), sorted(root.glob("inputs/photos/*.png"))
    if name == "web":
        return [answer.probabilities.tolist() for answer in model.predict(photos)]
    return [list(view) for view in model.predict(photos, "car")]


def latest_weights(folder, name):
    if name == "web":
        return max(folder.glob("round-1/model-1/epoch-?.safetensors"))
    return max(folder.glob("checkpoints/0*/model.safetensors"))
