"""Which slides were usable, and which results are not there to show."""

from collections import Counter

import polars as pl

from histo_assets.reports.cohort import QUALITY_MEASURES, draw_quality
from histo_assets.reports.document import Block, Figure, Section, Table
from histo_assets.reports.small_cells import MIN_DONORS
from histo_assets.steps import status
from histo_assets.steps.report.cohort import IS_USABLE, countable_slides, counted
from histo_assets.steps.step import STUDY, Step
from histo_assets.steps.workspace import State, Workspace

_TITLE = "Quality and failures"
_MEANINGS = {
    "ok": "Usable",
    "pending": "Not embedded yet",
    "excluded": "Excluded in study.toml",
    "no_age": "The donor has no age",
    "no_slide": "A metadata row without a slide or features",
    "no_metadata_row": "A slide without a metadata row",
}
_MEANING = pl.col("status").replace_strict(_MEANINGS, default="Could not be used", return_dtype=pl.String)
_UNFINISHED = {"asset": pl.String, "state": pl.String, "n_partitions": pl.Int64, "per": pl.String}
_STATES = (
    "These are left out of this report. A stale result has inputs or settings that changed, a "
    "missing one has not run, and a waiting one needs another first. `histo run` brings them up to date. "
    "A bad slide fails until it is fixed, or listed under `[exclude.slides]` in study.toml."
)
_MOST_NOTES = 30


def unfinished(workspace: Workspace, steps: list[Step]) -> pl.DataFrame:
    """For each asset, how many partitions are in each state but fresh."""
    rows = [
        (step.name, state.value, *((None, None) if step.scope is STUDY else (count, step.scope.name)))
        for step in steps
        for state, count in sorted(
            Counter(workspace.state(step, key) for key in workspace.keys(step.scope)).items()
        )
        if state is not State.FRESH
    ]
    return pl.DataFrame(rows, _UNFINISHED, orient="row")


def quality_section(workspace: Workspace, steps: list[Step]) -> Section:
    quality = workspace.read_table("slide_qc")
    blocks = [_statuses(quality)] if len(quality) else []
    is_odd = ~pl.col("status").is_in(["ok", "pending", "no_slide"]) | pl.col("looks_like").is_not_null()
    if len(
        odd := quality.filter(is_odd).sort(pl.col("status") == "excluded", IS_USABLE, "status", "slide_id")
    ):
        text = "Slides that were left out, and usable ones whose nearest slides are all of another organ."
        table = Table("slides_to_check", odd, ("slide_id", "tissue", "status", "reason", "looks_like"), 15)
        blocks.append(Block("Slides to check", [text], tables=[table]))
    names = {step.name for step in steps}
    failures = [failure for failure in status.failures(workspace) if failure.asset in names]
    tables = [Table("failures", pl.DataFrame(failures), note="Each failure's reason.")] if failures else []
    blocks.append(_unfinished_block(unfinished(workspace, steps), tables))
    if workspace.stamps("slides") and (notes := status.notes(workspace)):
        more = [f"And {len(notes) - _MOST_NOTES:,} more, which histo status lists."] * (
            len(notes) > _MOST_NOTES
        )
        blocks.append(Block("Notes", bullets=notes[:_MOST_NOTES] + more))
    return Section(_TITLE, blocks)


def shareable_quality_section(workspace: Workspace, steps: list[Step], slides: pl.DataFrame) -> Section:
    """Assets are named without their counts, which are of slides."""
    rows = pl.concat([countable_slides(slides), slides.filter(~IS_USABLE)])
    counts = _status_counts(rows.filter(pl.col("donor_id").n_unique().over("status") >= MIN_DONORS))
    note = f"A status that fewer than {MIN_DONORS} donors have is not listed, and is in no total."
    blocks = [Block(tables=[Table("slide_statuses", counts, n_shown=None, note=note)])] if len(counts) else []
    return Section(
        _TITLE, [*blocks, _unfinished_block(unfinished(workspace, steps).select("asset", "state"), [])]
    )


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


def _unfinished_block(states: pl.DataFrame, more: list[Table]) -> Block:
    if states.is_empty():
        return Block(text=["Every result is up to date, and no step failed."])
    table = Table("unfinished", states, n_shown=None)
    return Block("Stale, missing and failed results", [_STATES], tables=[table, *more])
