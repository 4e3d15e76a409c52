"""One slide's tiles through any number of encoders, decoded once."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.tile_features import SlideEmbedding, TileFeatureWriter
from histo_assets.errors import HistoError
from histo_assets.recipe import Recipe, Tiling
from histo_assets.slides.appearance import Appearance
from histo_assets.slides.base import Slide
from histo_assets.slides.quality import BLURRED_BELOW, sharpness
from histo_assets.slides.sampling import capped
from histo_assets.slides.stream import TileBatch, stream_tiles
from histo_assets.slides.tiles import Tiles


def embed_tiles(
    slide: Slide,
    tiles: Tiles,
    tiling: Tiling,
    encoders: Sequence[Encoder],
    tile_files: Sequence[Path] | None = None,
    max_tiles: int | None = None,
    seed: int = 0,
) -> list[SlideEmbedding]:
    """Each encoder's mean over tiles. Per-tile features go to `tile_files` as they come, if given.

    `max_tiles` caps the tiles, by a seeded sample that is spread over the slide.
    """
    tiles = capped(tiles, max_tiles, seed)
    sums = np.zeros(len(encoders), object)
    n_tiles = n_blurred = 0
    coords, appearance = tiles.coords, Appearance()
    with ExitStack() as stack:
        recipes = [Recipe(encoder=encoder.card, tiling=tiling) for encoder in encoders]
        writers = [
            stack.enter_context(TileFeatureWriter(path, tiles, recipe, encoder.precision))
            for path, recipe, encoder in zip(tile_files or [], recipes, encoders, strict=False)
        ]
        bar = stack.enter_context(tqdm(total=len(tiles), unit="tile", leave=False, disable=None, delay=1))
        for batch, features in stack.enter_context(closing(encode_tiles(slide, tiles, tiling, encoders))):
            for i, values in enumerate(features):
                sums[i] += values.sum(axis=0, dtype=np.float64)
            for writer, values in zip(writers, features, strict=False):
                writer.append(coords[batch.indices], values)
            n_tiles += len(batch.indices)
            narrowest = batch.views[encoders[0].card.input_px][:, 0]
            n_blurred += int((sharpness(narrowest) < BLURRED_BELOW).sum())
            appearance.add(narrowest)
            bar.update(len(batch.indices))
        embeddings = [
            SlideEmbedding(
                mean=(total / n_tiles).astype(np.float32),
                recipe=recipe,
                details={
                    "n_tiles": n_tiles,
                    "n_dropped_tiles": len(tiles) - n_tiles,
                    "blurred_share": n_blurred / n_tiles,
                    **looks_of(slide, appearance),
                    "device": encoder.device,
                    "precision": encoder.precision,
                    **({"max_tiles": max_tiles, "sampling_seed": seed} if max_tiles else {}),
                },
            )
            for total, recipe, encoder in zip(sums, recipes, encoders, strict=True)
        ]
        for writer, embedding in zip(writers, embeddings, strict=False):
            writer.finish(embedding)
    return embeddings


def looks_of(slide: Slide, appearance: Appearance) -> dict[str, object]:
    origin = {"scanner": slide.scanner, "slide_mpp": slide.mpp, "is_synthetic": slide.is_synthetic}
    return {**origin, **appearance.details()}


def encode_tiles(
    slide: Slide, tiles: Tiles, tiling: Tiling, encoders: Sequence[Encoder]
) -> Generator[tuple[TileBatch, list[np.ndarray]]]:
    """Yield each batch with every encoder's features: tiles x (widths x features)."""
    sizes = {encoder.card.input_px for encoder in encoders}
    with ExitStack() as stack:
        batches = stack.enter_context(closing(stream_tiles(slide, tiles, tiling, sizes)))
        ours, *theirs = _fan_out(batches, 1 + len(encoders))
        outputs = [
            stack.enter_context(closing(encoder.encode(_images(copy, encoder.card.input_px))))
            for encoder, copy in zip(encoders, theirs, strict=True)
        ]
        for *features, batch in zip(*outputs, ours, strict=True):
            for encoder, values in zip(encoders, features, strict=True):
                if not np.isfinite(values).all():
                    raise HistoError(
                        f"{encoder.card.name} overflowed in {encoder.precision}; use precision fp32."
                    )
            yield batch, [values.reshape(len(batch.indices), -1) for values in features]


def _images(batches: Iterator[TileBatch], size: int) -> Iterator[np.ndarray]:
    return (batch.views[size].reshape(-1, size, size, 3) for batch in batches)


def _fan_out(batches: Iterator[TileBatch], n: int) -> list[Iterator[TileBatch]]:
    """Like `itertools.tee`, which however keeps up to 57 spent batches in memory."""
    queues: list[deque[TileBatch]] = [deque() for _ in range(n)]

    def follow(waiting: deque[TileBatch]) -> Iterator[TileBatch]:
        while True:
            if not waiting:
                if (batch := next(batches, None)) is None:
                    return
                for queue in queues:
                    queue.append(batch)
            yield waiting.popleft()

    return [follow(queue) for queue in queues]
