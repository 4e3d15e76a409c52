"""A slide's stain and the size of its structures, by which one that is unlike a clock's own can be told."""

import numpy as np

from histo_assets.slides.base import GLASS

_TILES_OF_A_BATCH, _LINE_STEP = 4, 16
_STAINED_BELOW = 225
_REACHES = np.array([1, 2, 4, 8, 16, 32])


class Appearance:
    """Summed over some lines of some tiles."""

    def __init__(self) -> None:
        self._colour, self._contrast = np.zeros(4), np.zeros((2, len(_REACHES)))

    def add(self, views: np.ndarray) -> None:
        """Tiles x height x width x RGB."""
        chosen = views[:: -(-len(views) // _TILES_OF_A_BATCH)]
        lines = np.concatenate([chosen[:, ::_LINE_STEP], chosen[:, :, ::_LINE_STEP].swapaxes(1, 2)])
        green, weight = lines[..., 1].astype(np.float32), len(views) / len(chosen)
        is_stained = green < _STAINED_BELOW
        self._colour += weight * np.append(lines[is_stained].sum(axis=0), is_stained.sum())
        for at, reach in enumerate(_REACHES):
            # Edges of the section and of air spaces would outweigh its cells.
            both = is_stained[..., reach:] & is_stained[..., :-reach]
            steps = np.abs(green[..., reach:] - green[..., :-reach])
            self._contrast[:, at] += weight * np.array([steps.sum(where=both), both.sum()])

    def details(self) -> dict[str, float | None]:
        """`stain_depth` is the optical density in green, and `stain_hue` that in red as a share of it.

        `grain_px` is the distance at which two pixels differ half as much as distant ones do.
        """
        sums, counts = self._contrast
        if not sums.all():
            return dict.fromkeys(("stain_depth", "stain_hue", "grain_px"))
        red, green, _ = -np.log10(np.maximum(self._colour[:3] / self._colour[3], 1) / GLASS)
        contrast = np.maximum.accumulate(np.append(0, sums / counts))
        grain = np.interp(contrast[-1] / 2, contrast, np.append(0, _REACHES))
        return {"stain_depth": float(green), "stain_hue": float(red / green), "grain_px": float(grain)}
