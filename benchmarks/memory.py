"""Peak memory of everything but the model, as the slide grows."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row
from benchmarks.slides import Scan
from benchmarks.worker import peak_memory_gb
from histo_assets.api.slides import embed_slides
from histo_assets.encoders.runtime import Encoder
from histo_assets.recipe import EncoderCard, Tiling
from histo_assets.slides.files import find_slides

_N_FEATURES = 1024


class _NoModel:
    """As wide as ConvNeXt-base, which would need hours for the largest slide."""

    def __init__(self) -> None:
        self.images = np.zeros((4, 224, 224, 3), np.uint8)

    def run(self) -> np.ndarray:
        return self.images.reshape(4, -1)[:, :_N_FEATURES]


def memory(_repeats: int) -> Iterator[Row]:
    for scan in (Scan(1050), Scan(20_000), Scan(100_000)):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            n_tiles, peak_gb = pool.submit(_embed, scan.path).result()
        yield Row(f"Peak memory without the model, three widths, {n_tiles:,} tiles", f"{peak_gb:.2f} GB")


def _embed(path: Path) -> tuple[int, float]:
    card = EncoderCard(
        name="none",
        weights_hash="",
        n_features=_N_FEATURES,
        input_px=224,
        mean=(0, 0, 0),
        std=(1, 1, 1),
        pooling="",
    )
    with tempfile.TemporaryDirectory() as scratch:
        encoder = Encoder(card, "cpu", "bf16", [_NoModel()])
        features = embed_slides(find_slides([path]), Tiling(), encoder, Path(scratch)).features
    assert features is not None
    return features.obs["n_tiles"][0], peak_memory_gb()
