"""Which slides were usable, for the report."""

import polars as pl

from histo_assets.donors.steps.report import IS_USABLE, countable_slides, listed_slides
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.cells import counted
from histo_assets.figures.document import QUALITY_TITLE, Block, Figure, Opening, Section, Table
from histo_assets.figures.small_cells import MIN_DONORS
from histo_assets.quality.figures import QUALITY_MEASURES, draw_quality

_MEANINGS = {
    "ok": "Usable",
    "pending": "Not embedded yet",
    "excluded": "Excluded in study.toml",
    "no_age": "The donor has no age",
    "no_slide": "A metadata row without a slide or features",
    "no_metadata_row": "A slide without a metadata row",
}
_MEANING = pl.col("status").replace_strict(_MEANINGS, default="Could not be used", return_dtype=pl.String)


def quality_part(workspace: Workspace, *, is_shareable: bool) -> Opening:
    blocks = _shareable_blocks(listed_slides(workspace)) if is_shareable else _blocks(workspace)
    return Opening([Section(QUALITY_TITLE, blocks)])


def _blocks(workspace: Workspace) -> list[Block]:
    quality = workspace.read_table("slide_qc")
    blocks = [_statuses(quality)] if len(quality) else []
    is_odd = ~pl.col("status").is_in(["ok", "pending", "no_slide"]) | pl.col("looks_like").is_not_null()
    if len(
        odd := quality.filter(is_odd).sort(pl.col("status") == "excluded", IS_USABLE, "status", "slide_id")
    ):
        text = "Slides that were left out, and usable ones whose nearest slides are all of another organ."
        table = Table("slides_to_check", odd, ("slide_id", "tissue", "status", "reason", "looks_like"), 15)
        blocks.append(Block("Slides to check", [text], tables=[table]))
    return blocks


def _shareable_blocks(slides: pl.DataFrame) -> list[Block]:
    rows = pl.concat([countable_slides(slides), slides.filter(~IS_USABLE)])
    counts = _status_counts(rows.filter(pl.col("donor_id").n_unique().over("status") >= MIN_DONORS))
    note = f"A status that fewer than {MIN_DONORS} donors have is not listed, and is in no total."
    return [Block(tables=[Table("slide_statuses", counts, n_shown=None, note=note)])] if len(counts) else []


def _status_counts(slides: pl.DataFrame) -> pl.DataFrame:
    counts = slides.group_by("status").len("n_slides").sort(~IS_USABLE, "status")
    return counts.select("status", _MEANING.alias("meaning"), "n_slides")


def _statuses(quality: pl.DataFrame) -> Block:
    text = f"Of {counted(len(quality), 'slide')}, {len(quality.filter(IS_USABLE)):,} can be used."
    measures = quality.select(name for name in QUALITY_MEASURES if quality[name].count())
    figures = []
    if measures.width:
        caption = "What was measured on each slide. Blur and ink are reported, and exclude no slide."
        figures.append(Figure.drawn("slide_qc", caption, draw_quality, measures))
    tables = [
        Table("slide_statuses", _status_counts(quality), n_shown=None, note="Slides by status."),
        Table("slide_qc", quality, n_shown=0, note="Every slide's status and measures:"),
    ]
    return Block("", [text], figures, tables)
