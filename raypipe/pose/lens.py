"""Make training renders less perfect: blur, colour casts and haze, applied on the trainer's device."""

import torch

from raypipe.pose.settings import LensSettings

VALUES = 7  # random numbers per image


def degrade(images: torch.Tensor, dice: torch.Tensor, settings: LensSettings) -> torch.Tensor:
    """(N, size, size, 3) images, 0 to 255, changed by their rows of `dice` (N, VALUES; 0 to 1)."""
    if not (settings.blur or settings.colour):
        return images
    size = images.shape[1]
    # Mostly slight, and now and then as heavy as a small object blown up to the input's size.
    sigma = (settings.blur * size * dice[:, 0] ** 3).clamp(min=0.05)
    places = torch.arange(size, device=images.device)
    blur = (-0.5 * ((places - places[:, None]) / sigma[:, None, None]) ** 2).clamp(min=-30).softmax(dim=2)[:, None]
    blurred = (blur @ images.permute(0, 3, 1, 2).float() @ blur.mT).permute(0, 2, 3, 1)

    change = settings.colour * (2 * dice[:, None, None, 1:] - 1)
    gain = torch.exp(change[..., :1] + 0.3 * change[..., 1:4])
    haze = (0.8 * change[..., 4:5]).clamp(min=-0.1)
    return torch.addcmul(haze * 255 * dice[:, None, None, 6:], blurred, gain * (1 - haze)).clamp(0, 255).contiguous()
