import os

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from raypipe.pose.model import ViewpointModel
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from renderers.meshes.axes import Symmetry
from tests.cli.conftest import raypipe  # noqa: F401

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def pose_run(tmp_path_factory):
    """An untrained model whose answers depend on the picture, with every part that prediction can have."""
    torch.manual_seed(0)
    head = {"head.coupled": True, "head.mirror": True, "head.smoothing_deg": 4, "head.grid": 2, "backbone.size": 96}
    settings = build(PoseSettings, POSE.presets["tiny"], head)
    model = ViewpointModel(settings.backbone, settings.head, 3, initialise=False)
    torch.nn.init.normal_(model.head.linear.weight, std=0.1)
    model.known.log_prior.normal_()
    model.known.declare([Symmetry(1, False, True), Symmetry(1, False, False), Symmetry(4, False, True)])
    run = RunFolder(tmp_path_factory.mktemp("pose"))
    safetensors.torch.save_file(model.state_dict(), run.model_file)
    run.store(POSE.config("tiny", settings, ("car", "clé", "table"), {}))
    run.store_results({})
    return run.path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Wide, tall and tiny, in blotches of colour."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for index, size in enumerate([(200, 120), (91, 150), (20, 16), (64, 64)]):
        blotches = Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8))
        blotches.resize(size, Image.Resampling.BICUBIC).save(folder / f"{index}.png")
    return sorted(folder.iterdir())


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
