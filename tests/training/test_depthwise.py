import copy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from raypipe.training.depthwise import Depthwise
from raypipe.training.precision import place


@given(st.integers(1, 10), st.integers(1, 10), st.sampled_from([5, 7]), st.booleans(), st.booleans())
def test_the_gradients_are_torch_s(height, width, side, bias, mixed):
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 4, side, padding=side // 2, groups=4, bias=bias)
    place(quick := copy.deepcopy(plain), torch.device("cpu"))
    assert type(quick) is Depthwise
    x, slope = torch.randn(3, 4, height, width, requires_grad=True), torch.randn(3, 4, height, width)
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        result = quick(x)
    found = torch.autograd.grad((result * slope).sum(), [x, *quick.parameters()])
    expected = torch.autograd.grad((plain(x) * slope).sum(), [x, *plain.parameters()])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < (0.02 if mixed else 1e-5) * theirs.norm()


def test_other_convolutions_are_left_alone():
    model = nn.Sequential(nn.Conv2d(4, 4, 7, 2, 3, groups=4), nn.Conv2d(4, 4, 7, groups=4), nn.Conv2d(4, 4, 7, 1, 3))
    place(model, torch.device("cpu"))
    assert {type(module) for module in model} == {nn.Conv2d}
