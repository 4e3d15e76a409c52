"""Age maps of a few of each tissue's slides, from their stored features."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.age_maps.steps.report import AGE_MAPS, age_map_part
from histo_assets.clocks.clock import load_clock
from histo_assets.clocks.fitting import held_out_clock
from histo_assets.clocks.steps import tissue_rows
from histo_assets.clocks.steps.features import TISSUE, read_slide_features
from histo_assets.encoders.steps.named import AVERAGES_TILES, tile_feature_step
from histo_assets.engine.feature import Feature
from histo_assets.engine.step import Step, Task
from histo_assets.errors import SlideError
from histo_assets.slides.steps import HAS_SLIDES, open_partition
from histo_assets.stats.ridge import LinearModel
from histo_assets.study import Study
from histo_assets.verdicts import NOT_FINDINGS

if TYPE_CHECKING:
    from histo_assets.slides.thumbnail import Thumbnail


_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "slide_id"), pl.String)
    | dict.fromkeys(("age", "predicted_age", "gap_adj", "tile_age_mean", "tile_age_sd_years"), pl.Float64)
)


def age_map_steps(_study: Study) -> list[Step]:
    return [
        Step(
            AGE_MAPS,
            "clocks",
            "Each tile's age in the tissue's youngest-looking, typical and oldest-looking slides.",
            build=_draw,
            scope=TISSUE,
            # The clock changes with any of its slides' features, so it stands for them.
            deps=("clock", "age_gaps"),
            version=2,
            schema=_SCHEMA,
            report_part=age_map_part,
        )
    ]


def _draw(task: Task) -> None:
    from histo_assets.age_maps.maps import read_age_map
    from histo_assets.age_maps.strips import N_SLIDES, MappedSlide, draw_age_strip
    from histo_assets.slides.tiles import read_tiles

    workspace, clock = task.workspace, load_clock(task.input("clock", ".clock"))
    if not isinstance(clock.model, LinearModel):
        task.write_table(_SCHEMA.to_frame())
        return
    gaps = task.read_table("age_gaps").sort("gap_adj", "slide_id")
    chosen = gaps[np.linspace(0, len(gaps) - 1, N_SLIDES).astype(int)]
    features = tile_feature_step(workspace.study, workspace.study.embedding.encoders[0])
    cohort, slides = task.read_table("cohort"), []
    training = read_slide_features(task), tissue_rows(task)
    held_out = {fold: held_out_clock(clock, *training, fold) for fold in chosen["fold"].unique()}
    for slide_id, fold, age, predicted in chosen.select("slide_id", "fold", "age", "predicted_age").rows():
        slide_task = task.of_slide(slide_id)
        tiles = read_tiles(slide_task.input("slide_tiles", ".h5"))
        age_map = read_age_map(
            held_out[fold], slide_task.input(features, ".h5"), tiles, cohort.filter(slide_id=slide_id)
        )
        slides.append(MappedSlide(slide_id, age, predicted, slide_picture(slide_task), age_map))
    verdict = clock.card.verdict
    title = clock.card.tissue + f" ({verdict}: not a finding)" * (verdict in NOT_FINDINGS)
    draw_age_strip(title, slides, task.output(".svg"))
    means, spreads = np.array([(slide.age_map.ages.mean(), slide.age_map.ages.std()) for slide in slides]).T
    task.write_table(chosen.with_columns(tile_age_mean=means, tile_age_sd_years=spreads).select(*_SCHEMA))


def slide_picture(task: Task) -> Thumbnail:
    """The stored thumbnail, unless that is a blur of a few pixels and the small slide is at hand."""
    from histo_assets.age_maps.strips import SIDE_PX
    from histo_assets.slides.plane import Plane
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.thumbnail import THUMBNAIL_MPP, Thumbnail

    stored = read_preview(task.input("slide_mask", SUFFIX)).thumbnail
    side = max(stored.pixels.shape[:2])
    if side < SIDE_PX / 3 and not task.workspace.inputs.slide_files[task.key].remote:
        with suppress(SlideError), open_partition(task) as slide:
            plane = Plane(slide, THUMBNAIL_MPP * side / SIDE_PX, multiple=1)
            if plane.n_blocks.prod() == 1:
                return Thumbnail(plane.read_block(0, 0)[0][: plane.size[1], : plane.size[0]], plane.scale)
    return stored


FEATURES = [
    Feature("age maps", age_map_steps, "clocks", needs=(HAS_SLIDES, AVERAGES_TILES), assets=(AGE_MAPS,)),
]
