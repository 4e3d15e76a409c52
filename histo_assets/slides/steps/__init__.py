"""Per-slide steps: the mask and the tiles."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import SlideError, SlideStatus
from histo_assets.study import Study
from histo_assets.tables.matching import match

if TYPE_CHECKING:
    from histo_assets.slides.base import Slide


SLIDE = Scope(
    "slide",
    lambda workspace: workspace.inputs.keys_in_use,
    spare_keys=lambda workspace: list(workspace.inputs.slide_files),
)
HAS_SLIDES = Need(lambda study: not study.inputs.features, "Give the study slides in place of features.")


def slide_steps(study: Study) -> list[Step]:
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
            obstacle=_empty_folder,
            notes=_matched,
            reading="In the picture, tissue is outlined in blue and holes in orange. A failed slide has its "
            "cause under `error`, and stops only itself.",
            draw=_outlined,
            shows_donors=False,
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
            jobs=("tile_slides",),
            reading="In the picture, tissue is blue, holes are orange and tiles are grey.",
            shows_donors=False,
        ),
    ]


def _empty_folder(workspace: Workspace) -> str | None:
    if (folder := workspace.study.inputs.slides) and not workspace.inputs.slide_files:
        return f"There is no slide in {folder}. Is it the right folder, and mounted?"
    return None


def _matched(workspace: Workspace) -> list[str]:
    slide_ids = [slide.slide_id for slide in workspace.inputs.slide_files.values()]
    return match(slide_ids, workspace.inputs.metadata).describe()


def with_slide(settings: object, workspace: Workspace, key: str) -> object:
    slide = workspace.inputs.slide_files.get(key)
    return [settings, slide and workspace.inputs.slide_digest(key), slide and slide.mpp]


@contextmanager
def open_partition(task: Task) -> Iterator[Slide]:
    from histo_assets.slides.opening import open_slide

    if (file := task.workspace.inputs.slide_files.get(task.key)) is None:
        raise SlideError(SlideStatus.MISSING_FILE, "the study no longer has this slide")
    on_disk = task.workspace.inputs.scratch.local(file.remote) if file.remote else nullcontext(file.path)
    with on_disk as path, open_slide(path, file.mpp) as slide:
        yield slide


def _mask(task: Task) -> None:
    from histo_assets.slides.mask import find_tissue, write_geojson
    from histo_assets.slides.preview import SUFFIX, write_preview
    from histo_assets.slides.thumbnail import read_thumbnail

    with open_partition(task) as slide:
        thumbnail = read_thumbnail(slide)
    mask = find_tissue(slide, thumbnail, task.workspace.study.tiling.mask)
    write_preview(slide, thumbnail, task.output(SUFFIX))
    write_geojson(mask, task.output(".geojson"))
    task.details |= {
        "tissue_area_mm2": mask.area_mm2,
        "n_pieces": len(mask.pieces),
        "ink_share": mask.ink_share,
        "mpp": mask.slide_mpp,
    }


def _outlined(workspace: Workspace, key: str) -> bytes:
    from histo_assets.figures.small_pictures import SIDE_PX, small_copy
    from histo_assets.slides.mask import read_geojson
    from histo_assets.slides.overlay import overlay
    from histo_assets.slides.preview import SUFFIX, read_preview

    stored = workspace.artifact(workspace.steps["slide_mask"], key).path
    return small_copy(
        overlay(read_preview(stored(SUFFIX)).thumbnail, read_geojson(stored(".geojson")), SIDE_PX)
    )


def _tiles(task: Task) -> None:
    from histo_assets.slides.mask import read_geojson
    from histo_assets.slides.overlay import write_overlay
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.tiles import place_tiles, write_tiles

    mask = read_geojson(task.input("slide_mask", ".geojson"))
    preview = read_preview(task.input("slide_mask", SUFFIX))
    tiles = place_tiles(preview.pyramid, mask, task.workspace.study.tiling)
    write_overlay(preview.thumbnail, mask, tiles, task.output(".overlay.jpg"))
    write_tiles(tiles, task.output(".h5"))
    task.details["n_tiles"] = len(tiles)


FEATURES = [
    Feature(
        "masks and tiles", slide_steps, "slides", needs=(HAS_SLIDES,), assets=("slide_mask", "slide_tiles")
    ),
]
