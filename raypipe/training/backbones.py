"""Feature extractors by name: any timm model, and AlexNet."""

import difflib
import logging
from functools import partial
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from raypipe.training.settings import BackboneSettings
from renderers.errors import InputError

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}

logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # it warns of the classifier that we remove


def build_backbone(settings: BackboneSettings, *, initialise: bool) -> Any:
    """The network without its classifier. Only with `initialise` are starting weights fetched."""
    name = settings.name
    if name != "alexnet" and not timm.is_model(name):
        near = difflib.get_close_matches(name, [*timm.list_models(), "alexnet"])
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise InputError(f"backbone.name = {name!r}: neither a timm model nor alexnet.{hint}")
    file = settings.weights if initialise else None
    if file and (file.suffix != ".safetensors" or not file.is_file()):
        raise InputError(
            f"backbone.weights = {file}: not an existing .safetensors file. Pickled weights can run code when "
            "loaded; convert trusted ones with safetensors.torch.save_file."
        )
    pretrained = initialise and (settings.pretrained or file is not None)
    try:
        backbone = (_alexnet if name == "alexnet" else _from_timm)(settings, pretrained)
    except Exception as error:  # the hub, safetensors and timm each have their own kinds
        cause = str(error).strip().partition("\n")[0][:300]
        if file:
            raise InputError(f"{file}: does not hold weights for {name} ({cause}).") from error
        if pretrained:
            raise InputError(
                f"Could not get pretrained weights for {name} ({cause}). Connect to the network, name a file "
                "with --set backbone.weights=FILE, or start from scratch with --set backbone.pretrained=false."
            ) from error
        raise InputError(f"{name} cannot be built at {settings.size} px ({cause}).") from error
    if settings.pretrained or settings.weights:
        _freeze(backbone, settings.frozen_stride)
    return backbone


def _freeze(backbone: nn.Module, stride: int) -> None:
    """Everything up to the last stage of at most this stride. A plain transformer has no such stage."""
    stages = [stage["module"] for stage in getattr(backbone, "feature_info", ()) if stage["reduction"] <= stride]
    if stages:
        modules = list(backbone.modules())
        *_, last = backbone.get_submodule(stages[-1]).modules()
        for module in modules[1 : modules.index(last) + 1]:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)


def _from_timm(settings: BackboneSettings, pretrained: bool) -> nn.Module:
    options: dict[str, Any] = {}
    if timm.models.get_pretrained_cfg(settings.name).fixed_input_size:
        options["img_size"] = settings.size
    create = partial(timm.create_model, settings.name, num_classes=0, **options)
    if not (pretrained and settings.weights):
        return create(pretrained=pretrained)
    # With the classifier removed, timm lets missing weights pass. They are the ones still at their random start.
    with torch.random.fork_rng(devices=[]):
        fresh = create().state_dict()
    model = create(pretrained=True, pretrained_cfg_overlay={"file": str(settings.weights), "custom_load": False})
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and parameter.any() and torch.equal(parameter, fresh[name]):
            raise ValueError(f"it lacks {name}")
    return model


def _alexnet(settings: BackboneSettings, pretrained: bool) -> nn.Module:
    """Up to fc7, as Render for CNN uses it."""
    model = torchvision.models.alexnet(weights="DEFAULT" if pretrained and not settings.weights else None)
    model.classifier[6] = nn.Identity()
    if pretrained and settings.weights:
        weights = safetensors.torch.load_file(settings.weights)
        model.load_state_dict({k: v for k, v in weights.items() if not k.startswith("classifier.6.")})
    model.pretrained_cfg, model.num_features = IMAGENET, 4096
    return model


def check_trainable(backbone: nn.Module, settings: BackboneSettings, images_per_pass: int) -> None:
    """Refuse an input too small for the network, and batch norm over a single value."""
    images = torch.zeros(min(images_per_pass, 2), 3, settings.size, settings.size)
    try:
        with torch.no_grad():
            backbone.train()(images)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"{settings.name} cannot take {settings.size} px images, {images_per_pass} at a time ({error}). "
            "Raise backbone.size or training.batch."
        ) from error


class Normalise(nn.Module):
    """uint8 images (N, H, W, 3) to the backbone's input, (N, 3, H, W) laid out channels-last."""

    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        mean, std = (torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.shift, images, self.scale).permute(0, 3, 1, 2)
