"""Distributions over 360 one-degree bins: Render for CNN's loss (Su et al., 2015), and the answer they give.

Logits are (N, 3, 360) for azimuth, elevation and tilt. Coupled heads add azimuth - tilt and azimuth + tilt, which
alone are well defined from straight above and below. `turns` (N,) is the order of each object's symmetry about its
up axis.
"""

import torch
from torch.nn import functional

BINS = 360
# For each head: how many bins either side of the true one count, and how fast they fade.
LOSS_REACH = (15, 5, 5, 15, 15)
LOSS_SIGMA = (5, 3, 3, 5, 5)
CORRECT_WITHIN_DEG = 15
POLAR_DEG = 60


def _bins_away(angles_deg: torch.Tensor, period: torch.Tensor | int = BINS) -> torch.Tensor:
    """(..., 360): how far round the circle each bin is from an angle's own, or from the nearest that is the same."""
    ahead = (torch.arange(BINS, device=angles_deg.device) - angles_deg.round()[..., None]) % period
    return torch.minimum(ahead, period - ahead)


def _by_head(angles_deg: torch.Tensor, turns: torch.Tensor | None, heads: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each head's distances (N, heads, 360) from these angles, and the number of places that are at 0."""
    azimuth, elevation, tilt = angles_deg.unbind(1)
    once = torch.ones_like(azimuth)
    often = once if turns is None else turns * once
    centres = torch.stack([azimuth, elevation, tilt, azimuth - tilt, azimuth + tilt][:heads], dim=1)
    places = torch.stack([often, once, once, often, often][:heads], dim=1)[..., None]
    return _bins_away(centres, BINS / places), places


def upright_labels(angles_deg: torch.Tensor, flips: torch.Tensor) -> torch.Tensor:
    """Of the two labels of an object that is the same upside down, the one with a tilt within +-90."""
    azimuth, elevation, tilt = angles_deg.unbind(1)
    flipped = torch.stack([-azimuth % 360, -elevation, tilt % 360 - 180], dim=1)
    return torch.where((flips & (tilt.abs() > 90))[:, None], flipped, angles_deg)


def geometry_aware_loss(
    logits: torch.Tensor, angles_deg: torch.Tensor, turns: torch.Tensor | None = None
) -> torch.Tensor:
    """(N, heads): minus the sum of exp(-distance / sigma) * log q over the bins in reach. It is not normalised."""
    distances, places = _by_head(angles_deg, turns, logits.shape[1])
    weights = [
        torch.exp(-away / sigma) * (away <= reach)
        for away, sigma, reach in zip(distances.unbind(1), LOSS_SIGMA, LOSS_REACH, strict=False)
    ]
    return -(torch.stack(weights, dim=1) / places * functional.log_softmax(logits, dim=2)).sum(dim=2)


def mass_near(logits: torch.Tensor, angles_deg: torch.Tensor, turns: torch.Tensor | None = None) -> torch.Tensor:
    """(N, heads): the probability within 15 degrees of each angle."""
    distances, _ = _by_head(angles_deg, turns, logits.shape[1])
    return (logits.softmax(dim=2) * (distances <= CORRECT_WITHIN_DEG)).sum(dim=2)


def chance_correct(logits: torch.Tensor, angles_deg: torch.Tensor, turns: torch.Tensor | None = None) -> torch.Tensor:
    """(N,): the probability that the whole view is near these angles."""
    mass = mass_near(logits, angles_deg, turns)
    around = mass[:, 0] * mass[:, 2]
    if logits.shape[1] > 3:
        around = torch.where(angles_deg[:, 1] > POLAR_DEG, mass[:, 3], around)
        around = torch.where(angles_deg[:, 1] < -POLAR_DEG, mass[:, 4], around)
    return (around * mass[:, 1]).clamp(max=1)


def chance_learned(logits: torch.Tensor, angles_deg: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    """(N,): the Pr[correct] that difficulty rests on. It is the azimuth's, unless that alone says too little."""
    whole = chance_correct(logits, angles_deg, turns)
    return torch.where(turns > 1, whole, mass_near(logits, angles_deg)[:, 0]) if logits.shape[1] == 3 else whole


def most_likely(logits: torch.Tensor, smoothing_deg: float) -> torch.Tensor:
    """(N, 3) whole degrees: azimuth from 0 to 359, elevation within +-90, tilt within +-180."""
    bins = torch.arange(BINS, device=logits.device)
    mass = logits.softmax(dim=2)
    if smoothing_deg:
        with torch.autocast(logits.device.type, enabled=False):
            mass = mass @ torch.exp(-0.5 * (_bins_away(bins.float()) / smoothing_deg) ** 2)
    mass[:, 1, 91:270] = -1
    azimuth, elevation, tilt = mass[:, :3].argmax(dim=2).unbind(1)
    if logits.shape[1] > 3:
        pairs = mass[:, 0, :, None] * mass[:, 2, None]
        pairs *= mass[:, 3, (bins[:, None] - bins) % BINS] * mass[:, 4, (bins[:, None] + bins) % BINS]
        best = pairs.flatten(1).argmax(dim=1)
        azimuth, tilt = best // BINS, best % BINS
    return torch.stack([azimuth, (elevation + 180) % BINS - 180, (tilt + 180) % BINS - 180], dim=1).float()


def mirrored(logits: torch.Tensor) -> torch.Tensor:
    """What logits say of the left-right mirror image: every angle but the elevation changes its sign."""
    negated = logits.flip(2).roll(1, 2)
    return torch.cat([negated[:, :1], logits[:, 1:2], negated[:, 2:]], dim=1)
