"""Slides to tiles and features. A bad slide is set aside with its cause, and the rest carry on."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from tqdm import tqdm

from histo_assets.api.outputs import TILE_ENDINGS, tile_features_output, tile_outputs
from histo_assets.encoders.embedding import embed_tiles
from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.tile_features import SlideEmbedding, stack_embeddings
from histo_assets.errors import SlideError, SlideStatus, as_slide_fault
from histo_assets.recipe import Tiling
from histo_assets.slides.base import Slide
from histo_assets.slides.files import SlideFile
from histo_assets.slides.opening import open_slide
from histo_assets.slides.overlay import write_overlay
from histo_assets.slides.tiling import lay_out
from histo_assets.store.features import SlideFeatures


@dataclass(frozen=True)
class Embedded:
    features: SlideFeatures | None
    """None if no slide was good."""
    failures: dict[str, SlideError]


def tile_slides(files: Sequence[SlideFile], tiling: Tiling, out: Path) -> pl.DataFrame:
    """Write each slide's overlay and tile table. Returns a row for each slide, failed ones too."""

    def tile(slide_id: str, slide: Slide) -> int:
        layout = lay_out(slide, tiling)
        tiles = layout.tiles
        table = pl.DataFrame(tiles.coords, schema=["x", "y"], orient="row")
        with tile_outputs(out, slide_id).writing() as draft:
            table_file, picture = (draft(slide_id + ending) for ending in TILE_ENDINGS)
            write_overlay(layout.thumbnail, layout.mask, tiles, picture)
            table.with_columns(width=pl.lit(tiles.width, pl.Int64)).write_parquet(table_file)
        return len(tiles)

    for file in files:
        tile_outputs(out, file.slide_id).check(file.slide_id + ending for ending in TILE_ENDINGS)
    counts, failures = for_each_slide(files, tile)
    tiled = pl.DataFrame(
        [(slide_id, SlideStatus.OK.value, count) for slide_id, count in counts.items()],
        schema={"slide_id": pl.String, "status": pl.String, "n_tiles": pl.Int64},
        orient="row",
    )
    return pl.concat([tiled, failure_table(failures)], how="diagonal")


def failure_table(failures: dict[str, SlideError]) -> pl.DataFrame:
    rows = [(slide_id, error.status.value, error.reason) for slide_id, error in failures.items()]
    return pl.DataFrame(rows, schema=dict.fromkeys(("slide_id", "status", "reason"), pl.String), orient="row")


def embed_slides(
    files: Sequence[SlideFile],
    tiling: Tiling,
    encoder: Encoder,
    tile_folder: Path | None = None,
    max_tiles: int | None = None,
    seed: int = 0,
) -> Embedded:
    """`max_tiles` caps each slide's tiles, by a seeded sample that is spread over it."""

    def embed(slide_id: str, slide: Slide) -> SlideEmbedding:
        tiles = lay_out(slide, tiling).tiles
        with ExitStack() as stack:
            drafts = None
            if tile_folder:
                draft = stack.enter_context(tile_features_output(tile_folder, slide_id).writing())
                drafts = [draft(f"{slide_id}.h5")]
            return embed_tiles(slide, tiles, tiling, [encoder], drafts, max_tiles, seed)[0]

    embeddings, failures = for_each_slide(files, embed)
    return Embedded(stack_embeddings(embeddings) if embeddings else None, failures)


def for_each_slide[T](
    files: Sequence[SlideFile], process: Callable[[str, Slide], T]
) -> tuple[dict[str, T], dict[str, SlideError]]:
    results, failures = {}, {}
    for file in tqdm(files, unit="slide", disable=None if len(files) > 1 else True):
        try:
            with open_slide(file.path, file.mpp) as slide:
                results[file.slide_id] = process(file.slide_id, slide)
        except Exception as error:
            if not (fault := as_slide_fault(error)):
                raise
            failures[file.slide_id] = fault
    return results, failures
