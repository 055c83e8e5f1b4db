import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch

pytest.importorskip("triton")

from raypipe.fused.network import Fused
from raypipe.training.group import Group
from raypipe.training.precision import autocast, evaluating, place
from raypipe.training.settings import Placement
from raypipe.training.step import Step
from tests.fused.compare import CASES, distance, errors, offset_variance_error


@pytest.fixture(scope="module")
def interpreted():
    """Triton chooses its interpreter when it is imported, so that needs a process of its own."""
    command, root = [sys.executable, "-m", "tests.fused.compare"], Path(__file__).parents[2]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    return json.loads(subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def hopper(gpu):
    if torch.cuda.get_device_capability(gpu) != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return gpu


@pytest.mark.parametrize("name", [*CASES, "frozen"])
def test_blocks_match_timm_in_the_interpreter(interpreted, name):
    assert {"trained", "evaluated", "buffer/0.bn.running_var"} < set(interpreted[name])
    assert ("gradient/0.conv.weight" in interpreted[name]) == (name != "frozen")
    assert {key: error for key, error in interpreted[name].items() if not error < 1e-4} == {}


def test_a_large_mean_does_not_cancel_the_variance(interpreted):
    assert interpreted["offset"] < 1e-3


def test_the_model_stays_timm_s_where_the_kernels_do_not_apply():
    torch.manual_seed(0)
    model = timm.create_model("inception_resnet_v2", num_classes=0).eval()
    place(model, torch.device("cpu"), Placement())
    assert not isinstance(model, Fused)
    keys, x = list(model.state_dict()), torch.randn(1, 3, 75, 75)
    with torch.no_grad():
        expected = model(x)
        Fused.adopt(model)
        assert torch.equal(model(x), expected)
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize("name", CASES)
def test_blocks_are_as_exact_as_timm_in_bfloat16(hopper, name):
    """Over several seeds, since one ReLU that rounds the other way moves a small gradient by percents."""
    runs = [errors(name, hopper, torch.bfloat16, images=8, seed=seed) for seed in range(6)]
    fused, plain = (
        {key: sum(run[key] for run in side) / len(side) for key in side[0]} for side in zip(*runs, strict=True)
    )
    assert {key: (error, plain[key]) for key, error in fused.items() if not error < 2 * plain[key] + 0.01} == {}


def test_a_large_mean_does_not_cancel_the_variance_in_bfloat16(hopper):
    assert offset_variance_error(hopper, torch.bfloat16) < 1e-3


def models(device):
    """Biases of one keep most ReLUs open. Otherwise this deep a network amplifies rounding until nothing compares."""
    torch.manual_seed(0)
    plain = timm.create_model("inception_resnet_v2", num_classes=0)
    for module in plain.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.constant_(module.bias, 1.0)
    place(plain, device, Placement(compile=False))
    fused = copy.deepcopy(plain)
    place(fused, device, Placement())
    assert isinstance(fused, Fused) and not isinstance(plain, Fused)
    return fused, plain, copy.deepcopy(plain)


def loss(model, batch):
    return (model(batch["x"]).float() * batch["slope"]).sum(dim=1)


def test_the_replayed_step_follows_changed_weights_as_timm_does(hopper):
    fused, plain, exact = trio = models(hopper)
    batch = {"x": torch.randn(16, 3, 139, 171, device=hopper), "slope": torch.randn(16, 1536, device=hopper)}
    step = Step(fused, loss, Group(hopper), Placement(), 16)
    step.prepare({name: torch.randn_like(tensor) for name, tensor in batch.items()})
    for model in trio:
        model.conv2d_2a.conv.weight.data.neg_()
    step(batch)
    for model, precision in ((plain, "bfloat16"), (exact, "float32")):
        with autocast(hopper, precision):
            loss(model, batch).mean().backward()
    for values in (lambda model: [p.grad for p in model.parameters()], lambda model: model.buffers()):
        found, usual, expected = (torch.cat([value.flatten() for value in values(model)]) for model in trio)
        assert distance(found, expected) < min(0.7, 1.3 * distance(usual, expected) + 1e-3)


def calibrate(model, device):
    """With its starting statistics, the network's result hardly depends on the image."""
    torch.optim.swa_utils.update_bn([torch.randn(16, 3, 139, 139, device=device)], model)


def test_inference_follows_changed_weights_at_any_batch_size(hopper):
    fused, plain, _ = models(hopper)
    for images, side in ((1, 75), (5, 139), (3, 139), (17, 299)):
        plain.conv2d_2a.conv.weight.data.neg_()
        calibrate(plain, hopper)
        fused.load_state_dict(plain.state_dict())
        x = torch.randn(images, 3, side, side, device=hopper)
        with evaluating(plain, "float32"):
            expected = plain.forward_features(x)
        with evaluating(fused), evaluating(plain):
            found, usual = (distance(model.forward_features(x), expected) for model in (fused, plain))
            assert fused(x[:0]).shape == (0, 1536)
        assert found < min(0.4, 1.5 * usual)


def test_offsets_beyond_32_bits(hopper):
    fused, plain, _ = models(hopper)
    calibrate(plain, hopper)
    fused.load_state_dict(plain.state_dict())
    x = torch.randn(2, 3, 299, 299, device=hopper)
    with evaluating(fused):
        assert torch.equal(fused.forward_features(x.repeat(800, 1, 1, 1))[-2:], fused.forward_features(x))
