"""One side of the comparison in a process of its own: a JSON request a line in, a JSON answer a line out.

Run as a script, since LazySlide's environment has none of this project.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Job = Callable[..., int]
"""Takes a slide's path and options, and returns the number of tiles."""


def lazyslide_job(model_name: str | None, _precision: str) -> Job:
    import lazyslide as zs
    import torch
    from lazyslide_models import TimmModel
    from wsidata import open_wsi

    class Model(TimmModel):
        def encode_image(self, image: Any) -> Any:
            # Without this, LazySlide fails on ResNet's bf16 output and so has no fast setting for it.
            return super().encode_image(image).float()

    # Built once, as ours is. Given only the name, LazySlide would build it again for each slide.
    model = Model(model_name) if model_name else None

    def job(path: str, **options: Any) -> int:
        slide = open_wsi(path, store=None)
        zs.pp.find_tissues(slide)
        zs.pp.tile_tissues(slide, 224, mpp=0.5)
        if options.get("amp"):
            options["autocast_dtype"] = torch.bfloat16
        if model:
            zs.tl.feature_extraction(slide, model, model_name="model", pbar=False, **options)
        return len(slide.shapes["tiles"])

    return job


def histo_job(model_name: str | None, precision: Any) -> Job:
    from histo_assets.encoders.embedding import embed_tiles
    from histo_assets.encoders.opening import open_encoder
    from histo_assets.encoders.registry import resolve
    from histo_assets.recipe import Tiling
    from histo_assets.slides.opening import open_slide
    from histo_assets.slides.tiling import lay_out

    encoder = open_encoder(resolve(model_name), "cpu", precision) if model_name else None
    tiling = Tiling(widths=(224,))

    def job(path: str) -> int:
        with open_slide(Path(path)) as slide:
            tiles = lay_out(slide, tiling).tiles
            if encoder:
                embed_tiles(slide, tiles, tiling, [encoder], [Path(f"{path}.features.h5")])
        return len(tiles)

    return job


def peak_memory_gb() -> float:
    """Not `getrusage`, whose peak starts from the parent process's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    side, model_name, precision = sys.argv[1:]
    job = {"lazyslide": lazyslide_job, "histo": histo_job}[side](model_name or None, precision)
    print("{}", file=answers)
    for line in sys.stdin:
        start = time.perf_counter()
        n_tiles = job(**json.loads(line))
        elapsed = time.perf_counter() - start
        print(json.dumps({"n_tiles": n_tiles, "seconds": elapsed, "peak_gb": peak_memory_gb()}), file=answers)


if __name__ == "__main__":
    main()
