"""A network small enough to commit runs of. Importing this module makes it known to timm."""

from timm.models import build_model_with_cfg, register_model
from timm.models.resnet import BasicBlock, ResNet

default_cfgs = {"stored_resnet": {}}


@register_model
def stored_resnet(pretrained=False, **options):
    shape = {
        "block": BasicBlock,
        "layers": (1, 1, 1, 1),
        "channels": (4, 4, 4, 8),
        "stem_type": "deep",
        "stem_width": 2,
    }
    return build_model_with_cfg(ResNet, "stored_resnet", pretrained, **shape, **options)
