"""Per-slide steps: mask, tiles, and features for each encoder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from histo_assets.encoders.settings import FINE_TUNED
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.errors import SlideError, SlideStatus
from histo_assets.steps.encoders import (
    FINE_TUNING_STEP,
    encoder_keys,
    named_spec,
    tile_feature_step,
    with_encoders,
)
from histo_assets.steps.step import Scope, Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study

if TYPE_CHECKING:
    from histo_assets.slides.base import Slide


SLIDE = Scope(
    "slide",
    lambda workspace: workspace.inputs.keys_in_use,
    spare_keys=lambda workspace: list(workspace.inputs.slide_files),
)


def slide_steps(study: Study) -> list[Step]:
    if study.inputs.features:
        return []
    tiling = study.tiling
    # With unequal batch sizes, a backfill gives each stage runs of its own and passes on only the slides
    # that succeeded. With equal ones, a bad slide would strand the rest of its batch.
    return [
        Step(
            "slide_mask",
            "slides",
            "Tissue outlines and holes, as GeoJSON that QuPath opens, and a thumbnail.",
            build=_mask,
            scope=SLIDE,
            settings=partial(with_slide, tiling.mask),
            batch_size=200,
            reads_slide=True,
        ),
        Step(
            "slide_tiles",
            "slides",
            "Tile coordinates on one grid for the slide, and a picture of them.",
            build=_tiles,
            scope=SLIDE,
            deps=("slide_mask",),
            settings=partial(with_slide, [tiling.stride, tiling.mpp]),
            batch_size=250,
        ),
        *(_feature_step(study, key, name) for key, name in encoder_keys(study).items()),
    ]


def _feature_step(study: Study, key: str, name: str) -> Step:
    tiling = study.tiling
    cap = study.embedding.max_tiles and [study.embedding.max_tiles, study.clock.seed]
    spec = None if name == FINE_TUNED else named_spec(study, name)
    step = Step(
        f"features/{key}",
        "slides",
        f"{name} features of every tile at {', '.join(map(str, tiling.widths))} px, and their mean.",
        build=_features,
        scope=SLIDE,
        deps=("slide_tiles",),
        settings=partial(with_slide, [tiling.model_dump(), cap, spec and spec.model_dump(mode="json")]),
        batch_size=100,
        shared_pass="features",
        reads_slide=True,
        runs_a_model=True,
        kinds=frozenset({"pytorch"}),
    )
    if spec is None:
        # A pass of its own, so that the other encoders need not wait for the training.
        return replace(step, deps=(*step.deps, FINE_TUNING_STEP), shared_pass=None, batch_size=30)
    if spec.tile_encoder:
        return replace(
            step,
            description=f"The {name} vector of each slide, from the tile features of {spec.tile_encoder}.",
            build=partial(_slide_vector, spec),
            deps=(*step.deps, tile_feature_step(study, name)),
            shared_pass=None,
            batch_size=150,
            reads_slide=False,
        )
    return step


def with_slide(settings: object, workspace: Workspace, key: str) -> object:
    slide = workspace.inputs.slide_files.get(key)
    return [settings, slide and workspace.inputs.slide_digest(key), slide and slide.mpp]


@contextmanager
def open_partition(work: Work) -> Iterator["Slide"]:
    from histo_assets.slides.opening import open_slide

    if (file := work.workspace.inputs.slide_files.get(work.key)) is None:
        raise SlideError(SlideStatus.MISSING_FILE, "the study no longer has this slide")
    on_disk = work.workspace.inputs.scratch.local(file.remote) if file.remote else nullcontext(file.path)
    with on_disk as path, open_slide(path, file.mpp) as slide:
        yield slide


def _mask(work: Work) -> None:
    from histo_assets.slides.mask import find_tissue, write_geojson
    from histo_assets.slides.preview import SUFFIX, write_preview
    from histo_assets.slides.thumbnail import read_thumbnail

    with open_partition(work) as slide:
        thumbnail = read_thumbnail(slide)
    mask = find_tissue(slide, thumbnail, work.workspace.study.tiling.mask)
    write_preview(slide, thumbnail, work.output(SUFFIX))
    write_geojson(mask, work.output(".geojson"))
    work.facts |= {
        "tissue_area_mm2": mask.area_mm2,
        "n_pieces": len(mask.pieces),
        "ink_share": mask.ink_share,
        "mpp": mask.slide_mpp,
    }


def _tiles(work: Work) -> None:
    from histo_assets.slides.mask import read_geojson
    from histo_assets.slides.overlay import write_overlay
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.tiles import place_tiles, write_tiles

    mask = read_geojson(work.input("slide_mask", ".geojson"))
    preview = read_preview(work.input("slide_mask", SUFFIX))
    tiles = place_tiles(preview.pyramid, mask, work.workspace.study.tiling)
    write_overlay(preview.thumbnail, mask, tiles, work.output(".overlay.jpg"))
    write_tiles(tiles, work.output(".h5"))
    work.facts["n_tiles"] = len(tiles)


def _features(*wanted: Work) -> None:
    from histo_assets.encoders.embedding import embed_tiles
    from histo_assets.slides.sampling import cap_facts, capped
    from histo_assets.slides.tiles import read_tiles

    study = wanted[0].workspace.study
    works, encoders = with_encoders(wanted, encoder_keys(study))
    if not works:
        return
    cap = study.embedding.max_tiles, study.clock.seed
    tiles = capped(read_tiles(works[0].input("slide_tiles", ".h5")), *cap)
    outputs = [work.output(".h5") for work in works]
    with open_partition(works[0]) as slide:
        embeddings = embed_tiles(slide, tiles, study.tiling, encoders, outputs, cap_facts(*cap))
    for work, embedding in zip(works, embeddings, strict=True):
        work.facts |= embedding.facts


def _slide_vector(spec: EncoderSpec, work: Work) -> None:
    from histo_assets.encoders.slide_encoders import open_slide_encoder
    from histo_assets.slides.tiles import read_tiles

    tile_file, feature_file = (work.input(name, ".h5") for name in work.step.deps)
    encoder = open_slide_encoder(spec, work.workspace.study.embedding.device)
    work.facts |= encoder.embed(feature_file, read_tiles(tile_file), work.output(".h5")).facts
