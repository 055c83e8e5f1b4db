"""Runs of timm's layers beside the kernels. As a program it does so in Triton's interpreter, and prints JSON."""

import copy
import json
from unittest.mock import patch

import torch
from timm.layers import ConvNormAct
from timm.models.inception_resnet_v2 import Block8, Block17, Block35, Mixed_5b, Mixed_6a, Mixed_7a
from torch import nn

from raypipe.fused import tiles
from raypipe.fused.network import Network
from tests.fused.interpreter import quick_interpreter


def unit(inputs, outputs, kernel_size=1, padding=0, stride=1, **_):
    return ConvNormAct(inputs, outputs, kernel_size, stride, padding, norm_kwargs={"eps": 1e-3})


def stem():
    pool = nn.MaxPool2d(3, 2)
    return [unit(3, 32, 3, stride=2), unit(32, 32, 3), unit(32, 64, 3, 1), pool, unit(64, 80), unit(80, 192, 3), pool]


# The layers, and the input's shape. A unit in front shows the gradient of a block's input.
CASES = {
    "stem": (stem, (2, 3, 29, 32)),
    "mixed_5b": (lambda: [unit(16, 192), Mixed_5b(unit), unit(320, 16)], (2, 16, 4, 5)),
    "block35": (lambda: [unit(16, 320), Block35(0.17, unit), Block35(0.17, unit), unit(320, 16)], (3, 16, 7, 7)),
    "mixed_6a": (lambda: [unit(16, 320), Mixed_6a(unit)], (2, 16, 5, 6)),
    "block17": (lambda: [unit(16, 1088), Block17(0.1, unit), unit(1088, 16)], (1, 16, 5, 8)),
    "mixed_7a": (lambda: [unit(16, 1088), Mixed_7a(unit)], (3, 16, 3, 4)),
    "block8": (lambda: [unit(16, 2080), Block8(1.0, True, unit), unit(2080, 16)], (3, 16, 2, 3)),
}


def distance(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


def outcome(model, run, x, slope):
    """Everything that one training pass and then an evaluation produce."""
    model.train()
    out = run(x, training=True)
    (out * slope).sum().backward()
    found = {"trained": out.detach()} | {
        f"gradient/{n}": p.grad for n, p in model.named_parameters() if p.requires_grad
    }
    found |= {f"buffer/{name}": buffer for name, buffer in model.named_buffers()}
    model.eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.data.mul_(1.05)
        return found | {"evaluated": run(x, training=False)}


def errors(name, device="cpu", dtype=torch.float32, *, frozen=0, images=1, seed=0):
    """Relative distances from timm in float64: those of the kernels, and those of timm in the same precision."""
    torch.manual_seed(seed)
    build, shape = CASES[name]
    model = nn.Sequential(*build()).to(device)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean):
                nn.init.normal_(tensor, 0.3, 0.5)
    model[:frozen].requires_grad_(False)
    exact, plain = copy.deepcopy(model).double(), copy.deepcopy(model)
    x = torch.randn(shape[0] * images, *shape[1:], device=device)
    slope = torch.randn_like(copy.deepcopy(model)(x))
    expected = outcome(exact, lambda x, training: exact(x), x.double(), slope)
    mixed = torch.autocast(x.device.type, torch.bfloat16, enabled=dtype != torch.float32, cache_enabled=False)
    results = (
        outcome(model, Network(list(model), dtype), x, slope),
        outcome(plain, mixed(lambda x, training: plain(x)), x, slope),
    )
    if name == "block8":  # without a ReLU between, the next norm cancels the bias: its gradient is only rounding
        del expected["gradient/1.conv2d.bias"]
    return [{key: distance(found[key], value.double()) for key, value in expected.items()} for found in results]


def offset_variance_error(device, dtype):
    """Of a channel whose mean is a hundred times its deviation."""
    torch.manual_seed(0)
    layer = unit(16, 16).to(device)
    layer.conv.weight.data.copy_(torch.eye(16)[..., None, None])
    layer.bn.momentum = 1.0
    x = (100 + torch.randn(4, 16, 20, 20, device=device)).bfloat16()
    Network([layer], dtype)(x, training=True)
    return distance(layer.bn.running_var, x.double().var(dim=(0, 2, 3)))


@quick_interpreter()
def main():
    found = {name: errors(name)[0] for name in CASES}
    rule = tiles.choose
    with patch.object(
        tiles, "choose", lambda *key: None if key[0] == "weights" else rule(*key)._replace(tma=tiles.NONE)
    ):
        found["frozen"] = errors("mixed_5b", frozen=1)[0]  # also with the choices that a tile table may make instead
    print(json.dumps(found | {"offset": offset_variance_error("cpu", torch.float32)}))


if __name__ == "__main__":
    main()
