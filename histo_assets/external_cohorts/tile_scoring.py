"""Score one slide by way of its tiles: all of them, or as many as a tolerance needs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

from histo_assets.age_kinds import years
from histo_assets.age_maps.maps import AgeMap, draw_age_map, read_age_map, write_age_geojson
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import apply_clock, check_recipe, slide_recipe, tile_ages
from histo_assets.encoders.embedding import embed_tiles, encode_tiles, looks_of
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve
from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.tile_features import (
    SlideEmbedding,
    TileFeatureWriter,
    read_embedding,
    stack_embeddings,
)
from histo_assets.recipe import Device, Precision, Recipe
from histo_assets.slides.appearance import Appearance
from histo_assets.slides.base import Slide
from histo_assets.slides.sampling import CONFIDENCE, sample_until, sampling_error, subset
from histo_assets.slides.stream import stream_tiles
from histo_assets.slides.tiles import Tiles
from histo_assets.slides.tiling import Layout, lay_out
from histo_assets.stats.intervals import COVERAGE
from histo_assets.stats.ridge import LinearModel

_EXAMPLE_PX = 224
_TO_COVERAGE = NormalDist().inv_cdf((1 + COVERAGE) / 2) / NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def encoder_for(
    clock: Clock, device: Device, precision: Precision, find: Callable[[str], EncoderSpec] = resolve
) -> Encoder:
    recipe = slide_recipe(clock)
    encoder = open_encoder(find(recipe.encoder.name), device, precision)
    check_recipe(clock, Recipe(encoder=encoder.card, tiling=recipe.tiling))
    return encoder


@dataclass
class TiledSlide:
    """An open slide under one recipe, and the file that holds its tiles' features."""

    slide: Slide
    row: pl.DataFrame
    """Its `slide_id`, and whatever metadata it has."""
    recipe: Recipe
    tile_file: Path

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.slide, self.recipe.tiling)

    @property
    def tiles(self) -> Tiles:
        return self.layout.tiles

    def embed(self, encoder: Encoder, clocks: Sequence[Clock], tolerance: float | None, seed: int) -> None:
        """Every tile or, given a tolerance, as many as bring each clock's sampling error within it."""
        if tolerance is None:
            embed_tiles(self.slide, self.tiles, self.recipe.tiling, [encoder], [self.tile_file])
        else:
            self._embed_sample(encoder, clocks, tolerance, seed)

    def _embed_sample(self, encoder: Encoder, clocks: Sequence[Clock], tolerance: float, seed: int) -> None:
        sums, counts, appearance = [], [], Appearance()
        with TileFeatureWriter(self.tile_file, self.tiles, self.recipe, encoder.precision) as writer:

            def measure(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                sample = subset(self.tiles, wanted)
                read, ages, coords = [np.empty(0, int)], [np.empty((0, len(clocks)))], sample.coords
                with closing(encode_tiles(self.slide, sample, self.recipe.tiling, [encoder])) as batches:
                    total = np.zeros(len(self.recipe.feature_names))
                    for batch, (features,) in batches:
                        writer.append(coords[batch.indices], features)
                        appearance.add(batch.views[encoder.card.input_px][:, 0])
                        total += features.sum(axis=0, dtype=np.float64)
                        read.append(wanted[batch.indices])
                        ages.append(np.column_stack([tile_ages(c, features, self.row) for c in clocks]))
                sums.append(total)
                counts.append(sum(map(len, read)))
                return np.concatenate(read), np.concatenate(ages)

            n_tried = sample_until(self.tiles.cells, measure, tolerance, seed)
            details = {
                "n_tiles": sum(counts),
                "n_dropped_tiles": n_tried - sum(counts),
                "tolerance_years": tolerance,
                "sampling_seed": seed,
                **looks_of(self.slide, appearance),
                "device": encoder.device,
                "precision": encoder.precision,
            }
            writer.finish(
                SlideEmbedding((np.sum(sums, axis=0) / sum(counts)).astype(np.float32), self.recipe, details)
            )

    def score(self, clock: Clock) -> pl.DataFrame:
        embedding = read_embedding(self.tile_file)
        scores = apply_clock(clock, stack_embeddings({self.row["slide_id"][0]: embedding}), self.row)
        scores = scores.with_columns(n_tiles_on_slide=pl.lit(len(self.tiles), pl.Int64))
        if not isinstance(clock.model, LinearModel):
            return scores
        age_map = self._age_map(clock)
        scores = scores.with_columns(tile_age_sd_years=age_map.ages.std())
        if (tolerance := embedding.details.get("tolerance_years")) is None:
            return scores
        readable = len(self.tiles) - embedding.details["n_dropped_tiles"]
        error = float(sampling_error(age_map.tiles.cells, age_map.ages, readable))
        lower, upper = clock.card.interval(scores["predicted_age"].to_numpy(), _TO_COVERAGE * error)
        return scores.with_columns(
            tolerance_years=float(tolerance), sampling_error_years=error, lower=lower, upper=upper
        )

    def write_maps(self, clock: Clock, path_for: Callable[[str], Path]) -> None:
        """`path_for` gives the file for a suffix."""
        age_map = self._age_map(clock)
        pitch = age_map.tiles.pitch
        write_age_geojson(age_map.tiles.cells * pitch, pitch, age_map.ages, path_for(".ages.geojson"))
        shown = np.unique(age_map.extremes)
        tiling = self.recipe.tiling.narrowest
        pictures: dict[int, np.ndarray] = {}
        for batch in stream_tiles(self.slide, subset(age_map.tiles, shown), tiling, [_EXAMPLE_PX]):
            pictures |= dict(zip(shown[batch.indices].tolist(), batch.views[_EXAMPLE_PX][:, 0], strict=True))
        title = (
            self.row["slide_id"][0],
            f"{years(age_map.ages.mean())} years by the {clock.card.tissue} clock, "
            f"from {len(age_map.ages):,} of {len(self.tiles):,} tiles",
        )
        draw_age_map(age_map, self.layout.thumbnail, pictures, title, path_for(".ages.png"))

    def _age_map(self, clock: Clock) -> AgeMap:
        return read_age_map(clock, self.tile_file, self.tiles, self.row)
