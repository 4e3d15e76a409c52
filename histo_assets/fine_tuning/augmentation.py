"""Random flips, turns, zooms, warps and lighting, a whole batch at once on the model's device."""

import math

import torch
from torch.nn import functional

_DEGREES, _ZOOM, _WARP, _LIGHTING = 10, 1.1, 0.2, 0.2


def augment(tiles: torch.Tensor) -> torch.Tensor:
    """Tiles x height x width x RGB, in and out, from 0 to 255."""
    n, side, device = len(tiles), tiles.shape[1], tiles.device
    flip, turn, zoom, warp_x, warp_y, brightness, contrast = (2 * torch.rand(7, n, 1, 1) - 1).to(device)
    steps = (torch.arange(side, device=device) + 0.5) * 2 / side - 1
    x, y = steps * torch.where(flip < 0, -1, 1), steps[:, None]
    angle = turn * math.radians(_DEGREES)
    # The divisor zooms, and its slope tilts the tile as in a view from the side.
    depth = (1 + (_ZOOM - 1) * zoom.abs()) * (1 + _WARP / 2 * (warp_x * x + warp_y * y))
    grid = torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], dim=-1)
    images = functional.grid_sample(
        tiles.permute(0, 3, 1, 2) / 255,
        grid / depth[..., None],
        padding_mode="reflection",
        align_corners=False,
    )
    shift = torch.logit(0.5 + _LIGHTING / 2 * brightness)
    gain = (1 - _LIGHTING) ** contrast
    lit = torch.sigmoid((torch.logit(images, eps=1e-3) + shift[..., None]) * gain[..., None])
    return 255 * lit.permute(0, 2, 3, 1)
