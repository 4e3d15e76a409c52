"""From slide files against the model alone, on the GPU: `python -m benchmarks.gpu`.

It runs from a plain checkout, without Dagster, OpenVINO, OpenSlide or LazySlide.
"""

import argparse
import tempfile
from itertools import repeat
from pathlib import Path

import numpy as np

from benchmarks.measuring import alternately, rate_row, seconds
from benchmarks.slides import Scan
from histo_assets.encoders.embedding import embed_tiles
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve
from histo_assets.recipe import Tiling
from histo_assets.slides.opening import open_slide
from histo_assets.slides.tiling import lay_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="convnext_base")
    parser.add_argument("--tiles", type=int, default=20_000)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    encoder, tiling = open_encoder(resolve(options.encoder), options.device), Tiling()
    path, images = Scan(options.tiles).path, np.array(encoder.lanes[0].images)
    n_batches = max(1, options.tiles * len(tiling.widths) // len(images))

    def from_file() -> float:
        counts = []

        def run() -> None:
            with open_slide(path) as slide, tempfile.TemporaryDirectory() as scratch:
                tiles = lay_out(slide, tiling).tiles
                embed_tiles(slide, tiles, tiling, [encoder], [Path(scratch, "features.h5")])
                counts.append(len(tiles) * len(tiling.widths))

        elapsed = seconds(run)
        return counts[0] / elapsed

    def model_only() -> float:
        return n_batches * len(images) / seconds(lambda: list(encoder.encode(repeat(images, n_batches))))

    rates = alternately({"file": from_file, "model": model_only}, repeats=3)
    work = f"{options.encoder}, {encoder.device}, {encoder.precision}, from a slide file"
    print(rate_row(work, rates["file"], rates["model"], "model only").markdown())


if __name__ == "__main__":
    main()
