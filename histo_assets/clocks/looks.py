"""Whether a slide's stain and pixel size are like those of a clock's training slides."""

import numpy as np
import polars as pl

Limits = dict[str, tuple[float, float]]

LOOK_COLUMNS = "^(slide_mpp|stain_depth|stain_hue|grain_px)$"

_SDS = 4
_MEASURES = {
    "slide_mpp": (1.5, None, "it was scanned at a coarser pixel size"),
    "grain_px": (
        1.3,
        "its structures are smaller (wrong pixel size?)",
        "its structures are larger or blurred (wrong pixel size?)",
    ),
    "stain_depth": (1.4, "its stain is paler", "its stain is darker"),
    "stain_hue": (1.4, "its stain is redder", "its stain is bluer"),
}
"""The least factor that counts as far, and what to say of a value that is too low or too high."""


def look_limits(obs: pl.DataFrame) -> Limits:
    """Around the mean, so that they hold no one slide's value."""
    limits = {}
    for name, (least, *_) in _MEASURES.items():
        values = _measure(obs, name)
        if 2 * len(logs := np.log(values[values > 0])) > len(obs):
            margin = max(_SDS * logs.std(), np.log(least))
            limits[name] = (float(np.exp(logs.mean() - margin)), float(np.exp(logs.mean() + margin)))
    return limits


def odd_looks(obs: pl.DataFrame, limits: Limits) -> pl.Series:
    """For each slide, the first way in which it is unlike the training slides, if any."""
    found = np.full(len(obs), None)
    for name, (low, high) in reversed(limits.items()):
        values, (_, too_low, too_high) = _measure(obs, name), _MEASURES[name]
        found[values > high] = too_high
        if too_low:
            found[values < low] = too_low
    return pl.Series(found.tolist(), dtype=pl.String)


def _measure(obs: pl.DataFrame, name: str) -> np.ndarray:
    if name not in obs.columns:
        return np.full(len(obs), np.nan)
    return obs[name].cast(pl.Float64, strict=False).to_numpy()
