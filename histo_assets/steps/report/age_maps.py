"""Age maps of a few of each tissue's slides, from their stored features, and of external slides."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.clocks.clock import load_clock
from histo_assets.clocks.ridge import LinearModel
from histo_assets.encoders.settings import FINE_TUNED
from histo_assets.errors import SlideError
from histo_assets.reports.document import Block, Figure, Section, Table
from histo_assets.steps.encoders import named_spec, tile_feature_step
from histo_assets.steps.external.cohorts import study_cohorts
from histo_assets.steps.slide_features import TISSUE, tissue_names
from histo_assets.steps.slides import open_partition
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.names import safe_key
from histo_assets.study import Study

if TYPE_CHECKING:
    from histo_assets.slides.thumbnail import Thumbnail

AGE_MAPS = "age_maps"

_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "slide_id"), pl.String)
    | dict.fromkeys(("age", "predicted_age", "gap_adj", "tile_age_mean", "tile_age_sd_years"), pl.Float64)
)
_EXTERNAL_SUFFIX, _EXTERNAL_MAPS, _EXTERNAL_PX = ".ages.png", 2, 1200
_READING = (
    "For each tissue, from the left: the slide that looks youngest for its donor's age, a typical one, and "
    "the one that looks oldest. Red tiles look older than the donor, and blue ones younger. Predicted ages "
    "are held out, but the maps use the final clock, which has seen these slides. One tile's age is far less "
    "certain than a slide's."
)


def age_map_steps(study: Study) -> list[Step]:
    encoder = study.embedding.encoders[0]
    if study.inputs.features or (encoder != FINE_TUNED and named_spec(study, encoder).tile_encoder):
        return []
    return [
        Step(
            AGE_MAPS,
            "clocks",
            "Each tile's age in the tissue's youngest-looking, typical and oldest-looking slides.",
            build=_draw,
            scope=TISSUE,
            # The clock changes with any of its slides' features, so it stands for them.
            deps=("clock", "age_gaps"),
            schema=_SCHEMA,
        )
    ]


def _draw(work: Work) -> None:
    from histo_assets.reports.age_maps import read_age_map
    from histo_assets.reports.age_strips import N_SLIDES, MappedSlide, draw_age_strip
    from histo_assets.slides.tiles import read_tiles

    workspace, clock = work.workspace, load_clock(work.input("clock", ".clock"))
    if not isinstance(clock.model, LinearModel):
        work.write_table(_SCHEMA.to_frame())
        return
    gaps = work.read_table("age_gaps").sort("gap_adj", "slide_id")
    chosen = gaps[np.linspace(0, len(gaps) - 1, N_SLIDES).astype(int)]
    features = tile_feature_step(workspace.study, workspace.study.embedding.encoders[0])
    cohort, slides = work.read_table("cohort"), []
    for slide_id, age, predicted in chosen.select("slide_id", "age", "predicted_age").rows():
        own = Work(workspace, work.step, safe_key(slide_id))
        tiles = read_tiles(own.input("slide_tiles", ".h5"))
        age_map = read_age_map(clock, own.input(features, ".h5"), tiles, cohort.filter(slide_id=slide_id))
        slides.append(MappedSlide(slide_id, age, predicted, slide_picture(own), age_map))
    draw_age_strip(clock.card.tissue, slides, work.output(".svg"))
    means, spreads = np.array([(slide.age_map.ages.mean(), slide.age_map.ages.std()) for slide in slides]).T
    work.write_table(chosen.with_columns(tile_age_mean=means, tile_age_sd_years=spreads).select(*_SCHEMA))


def slide_picture(work: Work) -> "Thumbnail":
    """The stored thumbnail, unless that is a blur of a few pixels and the small slide is at hand."""
    from histo_assets.reports.age_strips import SIDE_PX
    from histo_assets.slides.plane import Plane
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.thumbnail import THUMBNAIL_MPP, Thumbnail

    stored = read_preview(work.input("slide_mask", SUFFIX)).thumbnail
    side = max(stored.pixels.shape[:2])
    if side < SIDE_PX / 3 and not work.workspace.slide_files[work.key].remote:
        with suppress(SlideError), open_partition(work) as slide:
            plane = Plane(slide, THUMBNAIL_MPP * side / SIDE_PX, multiple=1)
            if plane.n_blocks.prod() == 1:
                return Thumbnail(plane.read_block(0, 0)[0][: plane.size[1], : plane.size[0]], plane.scale)
    return stored


def age_map_section(workspace: Workspace) -> Section:
    return Section("Age maps", [_own_maps(workspace), *_external_maps(workspace)])


def _own_maps(workspace: Workspace) -> Block:
    if AGE_MAPS not in workspace.steps:
        return Block(
            text=["Age maps need each tile's features, and these clocks have one vector for each slide."]
        )
    names, files = tissue_names(workspace), workspace.files(AGE_MAPS, ".svg")
    drawn = [key for key, stamp in workspace.stamps(AGE_MAPS).items() if ".svg" in stamp.sizes]
    text = [_READING] if drawn else [] if files else ["No age map is ready."]
    if others := [names[key] for key in files if key not in drawn]:
        text.append(f"Age maps need a linear clock, so there are none for: {', '.join(others)}.")
    figures = [
        Figure(f"{AGE_MAPS}.{key}.svg", files[key].read_bytes(), f"Age maps of {names[key]}.")
        for key in drawn
    ]
    table = Table(AGE_MAPS, workspace.read_table(AGE_MAPS), n_shown=0, note="These slides' ages:")
    return Block("", text, figures, [table] if drawn else [])


def _external_maps(workspace: Workspace) -> list[Block]:
    from PIL import Image

    from histo_assets.reports.age_strips import as_jpeg

    blocks = []
    for cohort in study_cohorts(workspace.study):
        step = workspace.steps[cohort.scoring_step]
        paths = [
            workspace.artifact(step, key).path(suffix)
            for key, stamp in sorted(workspace.stamps(step.name).items())
            for suffix in [suffix for suffix in stamp.sizes if suffix.endswith(_EXTERNAL_SUFFIX)][:1]
        ]
        figures = []
        for number, path in enumerate(paths[:_EXTERNAL_MAPS], 1):
            with Image.open(path) as picture:
                name = f"{AGE_MAPS}.cohort.{cohort.slug}.{number}.jpg"
                figures.append(Figure(name, as_jpeg(picture, _EXTERNAL_PX, 85), f"A slide of {cohort.name}."))
        if figures:
            text = (
                f"The first {len(figures)} of {len(paths):,} slides, under the cohort's first clock. "
                f"Here white is the slide's predicted age. All are in artifacts/{step.name}."
            )
            blocks.append(Block(f"Cohort {cohort.name}", [text], figures))
    return blocks
