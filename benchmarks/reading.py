"""Reading tiles with no model, against one OpenSlide call a view."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import openslide

from benchmarks.measuring import Row, alternately, rate_row, seconds
from benchmarks.slides import Scan
from histo_assets.environment import usable_cores
from histo_assets.recipe import Tiling
from histo_assets.slides.opening import open_slide
from histo_assets.slides.stream import stream_tiles
from histo_assets.slides.tiling import lay_out

_REFERENCE_PX = 1.2e8
"""OpenSlide reads a run of neighbouring tiles worth this many pixels, from the middle of the slide."""


def reading(repeats: int) -> Iterator[Row]:
    for scan, widths in (
        (Scan(20_000), (224, 448, 896)),
        (Scan(1050), (224, 448, 896)),
        (Scan(1050, 40), (224, 448, 896)),
        (Scan(1050, codec="jpeg2000"), (224, 448, 896)),
        (Scan(20_000), (224,)),
        (Scan(1050, 40), (224,)),
        (Scan(1050, codec="jpeg2000"), (224,)),
        (Scan(300, 40, "jpeg2000"), (224,)),
    ):
        yield from _compare(scan, Tiling(widths=widths), repeats)


def _compare(scan: Scan, tiling: Tiling, repeats: int) -> Iterator[Row]:
    with open_slide(scan.path) as slide:
        tiles = lay_out(slide, tiling).tiles
        sides = [width * tiles.width // tiling.stride for width in tiling.widths]
        count = min(len(tiles), int(_REFERENCE_PX / sum(side**2 for side in sides)))
        sample = range((len(tiles) - count) // 2, (len(tiles) + count) // 2)
        coords = tiles.coords[sample].tolist()
        reference = np.empty((len(coords), len(sides), 224, 224, 3), np.uint8)

        def per_tile() -> None:
            with openslide.OpenSlide(scan.path) as handle:
                for (x, y), views in zip(coords, reference, strict=True):
                    for view, side in zip(views, sides, strict=True):
                        shift = (side - tiles.width) // 2
                        pixels = np.asarray(
                            handle.read_region((x - shift, y - shift), 0, (side, side)).convert("RGB")
                        )
                        cv2.resize(pixels, (224, 224), view, interpolation=cv2.INTER_AREA)

        def streamed(threads: int) -> float:
            return len(tiles) / seconds(
                lambda: sum(1 for _ in stream_tiles(slide, tiles, tiling, [224], threads))
            )

        cores = usable_cores()
        runs: dict[str, Callable[[], float]] = {
            "one": partial(streamed, 1),
            "all": partial(streamed, cores),
            "theirs": lambda: count / seconds(per_tile),
        }
        rates = alternately(runs, repeats)
        differences = [
            cv2.absdiff(views.ravel(), reference[index - sample.start].ravel()).mean()
            for batch in stream_tiles(slide, tiles, tiling, [224])
            for index, views in zip(batch.indices.tolist(), batch.views[224], strict=True)
            if index in sample
        ]
    label = f"Read {len(sides)} width(s), {scan}, {len(tiles):,} tiles, one thread"
    row = rate_row(label, rates["one"], rates["theirs"], "OpenSlide")
    scaling = f"{cores} threads: {rates['all'] / rates['one']:.2f}x more"
    yield Row(
        row.work,
        row.ours,
        row.reference,
        f"{row.result}; {scaling}; pixels differ by {np.mean(differences):.2f}",
    )
