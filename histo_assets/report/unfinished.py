"""Which results are not there to show."""

from collections import Counter

import polars as pl

from histo_assets.engine import status
from histo_assets.engine.step import STUDY, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.figures.document import QUALITY_TITLE, Block, Opening, Section, Table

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


def _unfinished_block(states: pl.DataFrame, more: list[Table]) -> Block:
    if states.is_empty():
        return Block(text=["Every result is up to date, and no step failed."])
    table = Table("unfinished", states, n_shown=None)
    return Block("Stale, missing and failed results", [_STATES], tables=[table, *more])


def unfinished_part(workspace: Workspace, steps: list[Step], *, is_shareable: bool) -> Opening:
    states = unfinished(workspace, steps)
    if is_shareable:
        # Without the counts, which are of slides.
        blocks = [_unfinished_block(states.select("asset", "state"), [])]
    else:
        names = {step.name for step in steps}
        failed = [failure for failure in status.failures(workspace) if failure.asset in names]
        tables = [Table("failures", pl.DataFrame(failed), note="Each failure's reason.")] if failed else []
        blocks = [_unfinished_block(states, tables)]
        if workspace.stamps("slides") and (notes := status.notes(workspace)):
            more = [f"And {len(notes) - _MOST_NOTES:,} more, which histo status lists."]
            blocks.append(Block("Notes", bullets=notes[:_MOST_NOTES] + more * (len(notes) > _MOST_NOTES)))
    notice = {"Incomplete": f"Some results are stale, missing or failed. See {QUALITY_TITLE}."}
    return Opening([Section(QUALITY_TITLE, blocks)], notices=notice if len(states) else {})
