import pytest
import safetensors.torch
import timm
import torch

from raypipe.pose.angles import chance_correct, geometry_aware_loss, most_likely
from raypipe.pose.model import ViewpointModel
from raypipe.pose.settings import POSE, HeadSettings, PoseSettings
from raypipe.settings import build
from raypipe.training.backbones import build_backbone
from raypipe.training.settings import BackboneSettings
from renderers.errors import InputError


def model_of(head=None, classes=3, **backbone):
    settings = BackboneSettings(**{"name": "test_resnet", "size": 64, "pretrained": False} | backbone)
    return ViewpointModel(settings, head or HeadSettings(), classes, initialise=True)


def peaks(*bins):
    return torch.nn.functional.one_hot(torch.tensor([bins]), 360) * 50.0


def test_the_loss_has_the_published_values():
    angles = torch.tensor([[359.7, -10.0, 3.2]])
    flat = geometry_aware_loss(torch.zeros(1, 3, 360), angles)[0]
    assert flat.tolist() == pytest.approx([56.409884, 30.022669, 30.022669], rel=1e-5)

    best = torch.full((1, 3, 360), -100.0)
    for head, (centre, reach, sigma) in enumerate([(0, 15, 5), (350, 5, 3), (3, 5, 3)]):
        for k in range(-reach, reach + 1):
            best[0, head, (centre + k) % 360] = -abs(k) / sigma
    assert geometry_aware_loss(best, angles)[0].tolist() == pytest.approx([29.780639, 11.541221, 11.541221], rel=1e-5)


def test_correct_means_within_15_degrees_round_the_circle():
    assert chance_correct(peaks(350, 0, 0), torch.tensor([[5.0, 0, 0]])).item() == pytest.approx(1)
    assert chance_correct(peaks(350, 0, 0), torch.tensor([[6.0, 0, 0]])).item() == pytest.approx(0)


@pytest.mark.parametrize("smoothing", [0, 10])
def test_bins_decode_to_signed_angles(smoothing):
    assert most_likely(peaks(358, 350, 345), smoothing).tolist() == [[358, -10, -15]]


def test_smoothing_prefers_a_broad_mode_to_a_spike():
    logits = torch.full((1, 3, 360), -20.0)
    logits[0, 0, 200], logits[0, 0, 40:61] = 1, 0
    assert (most_likely(logits, 0)[0, 0], most_likely(logits, 10)[0, 0]) == (200, 50)


def test_only_the_given_class_s_head_learns():
    model = model_of()
    logits = model(torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), torch.tensor([2, 2]))
    geometry_aware_loss(logits, torch.zeros(2, 3)).sum().backward()
    assert model.head.linear.bias.grad.view(3, -1).any(dim=1).tolist() == [False, False, True]


@pytest.mark.parametrize("name", ["alexnet", "test_vit", "test_convnext", "test_efficientnet", "test_mambaout"])
def test_backbones_of_every_family_take_the_default_head(name):
    model = model_of(build(PoseSettings, POSE.presets["cpu"]).head, name=name, size=96)
    assert model(torch.zeros((2, 96, 96, 3), dtype=torch.uint8), torch.tensor([0, 1])).shape == (2, 3, 360)


@pytest.mark.parametrize(
    ("name", "pretrained", "first_trained"),
    [
        ("resnet18", True, "layer3.0.conv1.weight"),
        ("resnet18", False, "conv1.weight"),
        ("test_convnext", True, "stages.2.downsample.0.weight"),
        ("test_vit", True, "cls_token"),
    ],
)
def test_early_pretrained_stages_can_be_frozen(name, pretrained, first_trained):
    backbone = build_backbone(BackboneSettings(name=name, pretrained=pretrained, frozen_stride=8), initialise=False)
    trained = [key for key, parameter in backbone.named_parameters() if parameter.requires_grad]
    names = [key for key, _ in backbone.named_parameters()]
    assert trained == names[names.index(first_trained) :]


def test_weights_come_from_a_file_and_go_back_into_plain_timm(tmp_path):
    source = timm.create_model("test_resnet")
    safetensors.torch.save_file(source.state_dict(), tmp_path / "w.safetensors")
    state = model_of(weights=tmp_path / "w.safetensors").state_dict()
    plain = timm.create_model("test_resnet", num_classes=0)
    plain.load_state_dict({k.removeprefix("backbone."): v for k, v in state.items() if k.startswith("backbone.")})
    assert all(torch.equal(value, source.state_dict()[key]) for key, value in plain.state_dict().items())
    with pytest.raises(InputError, match="does not hold weights for test_vit"):
        model_of(name="test_vit", weights=tmp_path / "w.safetensors")


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ({"name": "resnet_18"}, "Did you mean resnet18"),
        ({"name": "inception_resnet_v2", "size": 74}, "cannot take 74 px"),
        ({"weights": __file__}, "not an existing .safetensors"),
        ({"pretrained": True}, "backbone.pretrained=false"),
    ],
)
def test_an_unusable_backbone_is_explained(backbone, message):
    with pytest.raises(InputError, match=message):
        model_of(**backbone)
