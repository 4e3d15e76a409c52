"""A pandas or polars table in memory, as if read from a file."""

from typing import TYPE_CHECKING, Any

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.grids import Grid
from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.spelling import header_key
from histo_assets.tables.table import Table, table_of

if TYPE_CHECKING:
    import pandas as pd

_ID_KEYS = {*HEADER_KEYS["slide_id"], *HEADER_KEYS["path"]}


def frame_table(frame: object, label: str) -> Table:
    """`label` names it in errors, where its first row is row 1."""
    if isinstance(frame, pl.DataFrame):
        headers, cells = frame.columns, frame
    else:
        headers, cells = _from_pandas(frame, label)
    return table_of(Grid(headers, cells, pl.int_range(1, cells.height + 1, eager=True)), label)


def _from_pandas(frame: Any, label: str) -> tuple[list[str], pl.DataFrame]:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise HistoError(f"{label} must be a pandas or polars DataFrame, not {type(frame).__name__}.")
    index = frame.index
    if any(name is not None for name in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif index.inferred_type == "string" and not _ID_KEYS & {header_key(str(name)) for name in frame}:
        frame = frame.reset_index(names="slide_id")
    columns = [pandas_column(cells).rename(str(at)) for at, (_, cells) in enumerate(frame.items())]
    return [str(name) for name in frame.columns], pl.DataFrame(columns)


def pandas_column(cells: pd.Series) -> pl.Series:
    from pyarrow import ArrowException

    try:
        return pl.Series(cells.rename(None))
    except ArrowException, TypeError:
        # One pandas column can mix kinds, such as 45 and "60-69".
        return pl.Series(cells.rename(None).astype("string"))
