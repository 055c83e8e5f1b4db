"""A web classifier as a folder that `timm.create_model("local-dir:...")` loads."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch

from raypipe.takeaway.graphs import ABSOLUTE, RELATIVE
from raypipe.training.settings import BackboneSettings
from raypipe.web.crops import stored_side
from raypipe.web.model import Classifier


def write_timm(member: Classifier, backbone: BackboneSettings, classes: Sequence[str], folder: Path) -> None:
    size, source = backbone.size, member.backbone.pretrained_cfg
    arguments = {"img_size": size} if source.get("fixed_input_size") else {}
    std = 1 / (255 * member.normalise.scale.double())
    config = {
        "architecture": backbone.name.partition(".")[0],
        "num_classes": len(classes),
        "label_names": list(classes),
        "model_args": arguments,
        "pretrained_cfg": {
            **{key: source[key] for key in ("first_conv", "classifier", "fixed_input_size") if key in source},
            "num_classes": len(classes),
            "input_size": [3, size, size],
            "interpolation": "bicubic",
            "crop_mode": "center",
            "crop_pct": size / (stored_side(size) + 1e-6),  # timm rounds size / crop_pct down
            "mean": (-member.normalise.shift * std).round(decimals=6).tolist(),
            "std": std.round(decimals=6).tolist(),
        },
    }
    state = timm.create_model(backbone.name, num_classes=len(classes), **arguments).state_dict()
    trained = member.backbone.state_dict()
    # What the backbone lacks is timm's classifier, which may be a 1x1 convolution, or two that are averaged.
    for name in state.keys() - trained.keys():
        own = getattr(member.head, name.rpartition(".")[2], None)
        if own is not None and own.numel() == state[name].numel() and len(state[name]) == len(classes):
            trained[name] = own.detach().reshape(state[name].shape)
    tensors = {name: trained.get(name, x).clone(memory_format=torch.contiguous_format) for name, x in state.items()}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "model.safetensors").write_bytes(safetensors.torch.save(tensors))


def timm_agrees(member: Classifier, folder: Path, images: torch.Tensor) -> bool:
    """Whether timm, loading the folder and normalising as it says, gives the classifier's probabilities."""
    model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        found = model(((images / 255 - mean) / std).permute(0, 3, 1, 2)).softmax(dim=1)
        return torch.allclose(found, member(images).softmax(dim=1), RELATIVE, ABSOLUTE)
