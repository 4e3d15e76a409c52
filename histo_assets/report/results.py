"""Each fresh result that says how it is shown, or has a figure."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

import polars as pl

from histo_assets.engine.presentation import Shown
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.cells import heading, in_words
from histo_assets.figures.document import Block, Figure, Section, Table
from histo_assets.figures.estimates import draw_estimates
from histo_assets.figures.small_cells import MIN_DONORS
from histo_assets.figures.style import ONE_FOR_EACH
from histo_assets.report.sharing import shared_rows
from histo_assets.store.names import safe_key
from histo_assets.verdicts import holds

_OTHERS = "Further results"
_ROUNDED = f"Counts of donors and slides are rounded down to a multiple of {MIN_DONORS}."
_MOST_FIGURES, _MOST_FIGURE_BYTES = 4, 2_000_000
"""On the page, for one result."""
_MOST_SAVED_ROWS, _MOST_COLUMNS = 20_000, 8


def result_sections(workspace: Workspace, steps: list[Step], *, is_shareable: bool) -> list[Section]:
    blocks: dict[str, list[Block]] = {step.section or _OTHERS: [] for step in steps if step.shown}
    fresh = [step for step in steps if not step.report_part and workspace.stamps(step.name)]
    for step, block in (_shared if is_shareable else _whole)(workspace, fresh):
        blocks.setdefault(step.section or _OTHERS, []).append(block)
    if is_shareable and (titles := [entry.title for _, entry in _entries(fresh) if not entry.share]):
        text = "These also ran, but can show single donors or small groups. The study's own report has them."
        blocks["Left out"] = [Block(text=[text], bullets=titles)]
    return [Section(title, members) for title, members in blocks.items() if members]


def _whole(workspace: Workspace, steps: list[Step]) -> Iterator[tuple[Step, Block]]:
    unclaimed = {step.name: _stored_figures(workspace, step) for step in steps}
    for step, entry in _entries(steps):
        stored = unclaimed.get(entry.figures_of or step.name, {})
        claimed = {
            path: stored.pop(path) for path in list(stored) if fnmatchcase(path.name, entry.figure_files)
        }
        rows = _rows(workspace, step, entry) if entry.labels else None
        if rows is not None and rows.is_empty():
            yield step, Block(entry.title, ["This ran, and found nothing to list or test."])
        elif rows is not None or claimed:
            yield step, _block(step, entry, rows, _within_limits(list(claimed.values())))
    for step in steps:
        if figures := list(unclaimed[step.name].values()):
            tables = []
            if step.table:
                rows = workspace.read_table(step.name)
                tables.append(_table(_file_name(step), rows, _plain(rows).columns[:_MOST_COLUMNS]))
            yield step, Block(heading(step.name), [step.description], _within_limits(figures), tables)


def _shared(workspace: Workspace, steps: list[Step]) -> Iterator[tuple[Step, Block]]:
    """Stored figures may show slides and small groups, so figures are drawn from the shared rows alone."""

    def read(name: str) -> pl.DataFrame:
        return workspace.read_table(name) if name in workspace.steps else pl.DataFrame()

    for step, entry in _entries(steps):
        if entry.share:
            rows = shared_rows(entry, _rows(workspace, step, entry), read)
            nothing = Block(entry.title, [f"No result rests on groups of {MIN_DONORS} donors or more."])
            only = replace(entry, where={**entry.where, **entry.share.where})
            yield step, _block(step, only, rows, [], _ROUNDED) if len(rows) else nothing


def _entries(steps: list[Step]) -> list[tuple[Step, Shown]]:
    return [(step, entry) for step in steps for entry in step.shown]


def _rows(workspace: Workspace, step: Step, entry: Shown) -> pl.DataFrame:
    paths = list(workspace.files(step.name, entry.file).values())
    return entry.ranked(pl.read_parquet(paths, glob=False, hive_partitioning=False))


def _block(step: Step, entry: Shown, rows: pl.DataFrame | None, figures: list[Figure], *notes: str) -> Block:
    if rows is None:
        return Block(entry.title, [entry.reading], figures)
    if entry.axis and not figures:
        drawing = (rows.head(_MOST_SAVED_ROWS), entry.labels, entry.columns[0], entry.axis)
        figures = [Figure.drawn(_file_name(step), "", draw_estimates, *drawing)]
    columns = [name for name in entry.columns_of(rows) if name in rows.columns]
    chosen = [f"Only rows with {name} = {value}." for name, value in entry.where.items() if value is not True]
    chosen += _adjustments(rows)
    name = _file_name(step, PurePath(f"_{entry.file}").stem.strip("_"))
    return Block(entry.title, [entry.reading], figures, [_table(name, rows, columns, *chosen, *notes)])


def _adjustments(rows: pl.DataFrame) -> list[str]:
    listed = rows.get_column("adjusted_for", default=pl.Series([""])).drop_nulls().unique().sort()
    names = dict.fromkeys(name for covariates in listed for name in covariates.split(", ") if name)
    notes = [f"Adjusted for {in_words(names)}, where a tissue has them."] if names else []
    return notes + ["Rows whose clock is no_signal or confounded are not findings."] * (not holds(rows).all())


def _table(name: str, rows: pl.DataFrame, columns: list[str], *notes: str) -> Table:
    cut = [f"These are the first of {len(rows):,} in the study."] if len(rows) > _MOST_SAVED_ROWS else []
    return Table(name, _plain(rows.head(_MOST_SAVED_ROWS)), columns, note=" ".join([*cut, *notes]))


def _plain(rows: pl.DataFrame) -> pl.DataFrame:
    """CSV holds no lists, and a report no times."""
    return rows.select(
        name for name, kind in rows.schema.items() if not (kind.is_nested() or kind.is_temporal())
    )


def _file_name(step: Step, *more: str) -> str:
    return safe_key(".".join(filter(None, [(step.table or step.name).replace("/", "."), *more])))


def _stored_figures(workspace: Workspace, step: Step) -> dict[Path, Figure]:
    figures = {}
    for key, stamp in workspace.stamps(step.name).items():
        for suffix in stamp.sizes:
            if suffix.endswith(".svg") and not suffix.startswith(ONE_FOR_EACH):
                path = workspace.artifact(step, key).path(suffix)
                name = _file_name(step, key, suffix.removesuffix(".svg").strip("./"))
                figures[path] = Figure(f"{name}.svg", path.read_bytes())
    return figures


def _within_limits(figures: list[Figure]) -> list[Figure]:
    """A figure for each of forty tissues would bury the rest."""
    limited, size = [], 0
    for at, figure in enumerate(figures):
        size += len(figure.content)
        limited.append(
            replace(figure, is_on_page=not at or (at < _MOST_FIGURES and size < _MOST_FIGURE_BYTES))
        )
    return limited
