"""Methylation betas, probes x samples, and the coefficient tables of linear clocks."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.spelling import clean
from histo_assets.tables.table import BINARY_STARTS, read_table
from histo_assets.tables.text_files import gunzipped, read_bytes

STREAM_FROM_BYTES = 16 * 2**20
"""Larger text is filtered line by line, and must be plain UTF-8 with its header first."""
_LINES_PER_BLOCK = 5_000
_PROBE_KEYS = ["cpgmarker", "probeid", "probe", "cpg", "idref", "ilmnid", "feature", "term"]
_WEIGHT_KEYS = ["coefficienttraining", "coefficient", "coef", "weight", "estimate"]
# EPIC v2 adds a suffix to each probe, and has some probes several times.
_REPLICATE = r"_[TB][CO]\d+$"
_FIRST_CELL = re.compile(rb'"?([^",;\t_]*)')


@dataclass(frozen=True)
class Betas:
    samples: list[str]
    probes: list[str]
    values: np.ndarray
    """Samples x probes, NaN where missing."""

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Betas:
        return cls(table.columns[1:], table["probe"].to_list(), table.drop("probe").to_numpy().T)


def read_betas(path: Path, probes: Collection[str]) -> pl.DataFrame:
    """`probe`, then a column for each sample. Memory follows the probes asked for, not the file."""
    is_text = not read_bytes(path, 4).startswith(BINARY_STARTS)
    is_large = is_text and path.stat().st_size > STREAM_FROM_BYTES
    samples, table = (_read_stream if is_large else _read_whole)(path, probes)
    if len({"probe", "", *samples}) < len(samples) + 2 or not samples:
        raise HistoError(f"{path}: each column of betas needs a sample id of its own in the header.")
    table.columns = ["probe", *samples]
    table = table.with_columns(
        pl.col("probe").str.replace(_REPLICATE, ""), pl.selectors.float().fill_nan(None)
    )
    table = table.filter(pl.col("probe").is_in(list(probes)))
    if table.is_empty():
        raise HistoError(f"{path} has none of the clocks' probes in its first column. Put probes in rows.")
    # Normalisation can push a beta slightly past its bounds.
    if wrong := [name for name in samples if not table[name].is_between(-0.1, 1.1).all()]:
        raise HistoError(
            f"{path}, sample {first_few(wrong)}: give betas from 0 to 1, not M-values or percent."
        )
    if table["probe"].is_duplicated().any():
        table = table.group_by("probe").mean()
    return table.sort("probe")


def read_coefficients(path: Path) -> tuple[pl.DataFrame, float | None]:
    """`probe`, `weight` and the training `median` if given; and the intercept, if it has a row."""
    table = read_table(path, [*_PROBE_KEYS, *_WEIGHT_KEYS])
    probe, weight, median = (
        table.find(keys) for keys in (_PROBE_KEYS, _WEIGHT_KEYS, ["medianbycpg", "median"])
    )
    if probe is None or weight is None:
        raise table.missing_columns(["probe" if probe is None else "coefficient"])
    probes, weights = table.text(probe), table.numbers(weight)
    table.refuse(probes.is_null(), probe, "the probe is empty. Fill it in or delete the row.")
    table.refuse_repeats(probes, probe, "probe")
    table.refuse(~weights.is_finite().fill_null(value=False), weight, "not a number.")
    rows = pl.DataFrame({"probe": probes, "weight": weights}).with_columns(
        median=pl.lit(None, pl.Float64) if median is None else table.numbers(median)
    )
    is_intercept = probes.str.contains(r"(?i)^\(?intercept\)?$")
    return rows.filter(~is_intercept), weights.filter(is_intercept)[0] if is_intercept.any() else None


def _read_whole(path: Path, _probes: Collection[str]) -> tuple[list[str], pl.DataFrame]:
    table = read_table(path, _PROBE_KEYS)
    columns = [table.text(0)]
    for at in range(1, len(table.headers)):
        columns.append(table.numbers(at).cast(pl.Float32))
        if columns[-1].has_nulls():
            table.refuse(columns[-1].is_null() & table.values(at).is_not_null(), at, "not a number.")
    return table.headers[1:], pl.DataFrame({str(at): column for at, column in enumerate(columns)})


def _read_stream(path: Path, probes: Collection[str]) -> tuple[list[str], pl.DataFrame]:
    wanted, lines, blocks = {probe.encode() for probe in probes}, list[bytes](), []
    with gunzipped(path) as stream:
        try:
            header, first = stream.readline().decode("utf-8-sig"), stream.readline()
            separator = max("\t,;", key=header.count)
            width = first.count(separator.encode())
            schema = {"probe": pl.String} | {str(at): pl.Float32 for at in range(width)}

            def parse() -> pl.DataFrame:
                if any(line.count(separator.encode()) != width for line in lines):
                    raise ValueError
                text = b"".join([first, *lines])
                return pl.read_csv(
                    text, has_header=False, separator=separator, schema=schema, null_values="NA"
                )

            blocks.append(parse())
            for line in io.BufferedReader(stream, 2**20):
                if (cell := _FIRST_CELL.match(line)) and cell[1] in wanted:
                    lines.append(line)
                if len(lines) == _LINES_PER_BLOCK:
                    blocks.append(parse()[1:])
                    lines.clear()
            blocks.append(parse()[1:])
        except ValueError, pl.exceptions.PolarsError:
            raise HistoError(
                f"{path} is incomplete, or not UTF-8 text with a beta for each probe and sample."
            ) from None
    names = [clean(cell).strip('"') for cell in header.split(separator)]
    # R's write.table gives the row names no header.
    if len(names) not in (width, width + 1):
        raise HistoError(f"{path}: the first line must name the samples, one for each column.")
    return names[len(names) - width :], pl.concat(blocks)
