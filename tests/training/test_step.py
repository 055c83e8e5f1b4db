import copy

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from raypipe.training.group import Group
from raypipe.training.optimiser import rate_at
from raypipe.training.settings import Placement, TrainingSettings
from raypipe.training.step import Step, compile_blocks


def loss(model, batch):
    return (model(batch["x"]).float().flatten(1).mean(dim=1) - batch["y"]) ** 2


def batch_of(rows, side=6, device="cpu"):
    images = torch.randn(rows, 3, side, side, device=device).contiguous(memory_format=torch.channels_last)
    return {"x": images, "y": torch.randn(rows, device=device)}


def flat_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@given(rows=st.integers(1, 12), micro_batch=st.integers(1, 13))
def test_accumulation_gives_the_whole_batch_s_gradient(rows, micro_batch):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.Tanh(), nn.Conv2d(5, 2, 1)).to(memory_format=torch.channels_last)
    plain = copy.deepcopy(model)
    step = Step(model, loss, Group(torch.device("cpu")), Placement(micro_batch=micro_batch, precision="float32"), rows)
    step.prepare(batch_of(rows))
    step(batch_of(rows))  # must leave nothing behind
    batch = batch_of(rows)
    expected = loss(plain, batch).mean()
    expected.backward()
    assert step(batch).item() == pytest.approx(expected.item(), rel=1e-4)
    torch.testing.assert_close(flat_gradient(model), flat_gradient(plain))
    assert step.micro_batch <= micro_batch


@given(count=st.integers(0, 50), size=st.integers(1, 9))
def test_shards_cover_every_row_once(count, size):
    shards = [Group(torch.device("cpu"), rank, size).shard(count) for rank in range(size)]
    assert [row for shard in shards for row in shard] == list(range(count))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_schedules():
    steps = TrainingSettings(samples=80, batch=1, rate=1, warm_up=0, schedule="steps")
    assert [rate_at(steps, step) for step in (0, 19, 20, 79)] == pytest.approx([1, 1, 0.1, 0.001])
    inverse = TrainingSettings(rate=1, warm_up=0, schedule="inverse")
    assert [rate_at(inverse, step) for step in (0, 150_000)] == pytest.approx([1, 1 / 8])
    cosine = TrainingSettings(samples=100, batch=1, rate=1, warm_up=0.1)
    assert [rate_at(cosine, step) for step in (0, 50, 99)] == pytest.approx([0.1, 0.5, 0], abs=1e-3)


def test_compiling_by_block_covers_the_model_and_keeps_its_state_dict():
    model = timm.create_model("inception_resnet_v2", num_classes=0)
    keys = list(model.state_dict())
    compile_blocks(model)
    compiled = [module for module in model.modules() if module._compiled_call_impl]
    assert list(model.state_dict()) == keys
    assert sum(len(list(module.parameters())) for module in compiled) == len(list(model.parameters()))


def test_the_compiled_graph_matches_a_plain_step(gpu):
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=1).to(gpu, memory_format=torch.channels_last)
    plain = copy.deepcopy(model)
    compile_blocks(model)
    step = Step(model, loss, Group(gpu), Placement(precision="float32"), 16)
    step.prepare(batch_of(16, 64, gpu))
    batch = batch_of(16, 64, gpu)
    step(batch)
    loss(plain, batch).mean().backward()
    assert (flat_gradient(model) - flat_gradient(plain)).norm() < 0.03 * flat_gradient(plain).norm()
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=1e-3, rtol=1e-2)


def test_a_batch_too_large_for_the_card_is_accumulated(gpu):
    model = timm.create_model("resnet18", num_classes=1).to(gpu, memory_format=torch.channels_last)
    step, batch = Step(model, loss, Group(gpu), Placement(), 256), batch_of(256, 224, gpu)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2e9 / torch.cuda.get_device_properties(gpu).total_memory)
    try:
        step.prepare(batch)
        assert step(batch).isfinite() and step.micro_batch < 256
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
