"""What GTEx's open sample attributes say of each slide's centre, ischemic time and autolysis."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.handling import read_autolysis
from histo_assets.tables.samples import SAMPLE_KEYS, read_sample_ids, samples_in_table
from histo_assets.tables.table import read_table
from histo_assets.tables.text_files import read_bytes

HANDLING_SCHEMA = pl.Schema(
    {"slide_id": pl.String, "ischemic_minutes": pl.Float64, "autolysis": pl.Float64, "batch": pl.String}
)
_KEYS = {"ischemic_minutes": "smtsisch", "autolysis": "smatsscr", "batch": "smcenter"}
_HEADER_BYTES = 10_000


def has_handling(path: Path | None) -> bool:
    """From its first bytes, since every command asks."""
    with suppress(HistoError, OSError):
        return path is not None and b"SMTSISCH" in read_bytes(path, _HEADER_BYTES).upper()
    return False


def slide_handling(path: Path, slides: pl.DataFrame) -> pl.DataFrame:
    """Each slide takes the values of its own sample, else those of its donor and tissue.

    The centre and the ischemic time are much the same for a whole donor, so those are the last resort.
    """
    samples = _read(path, slides["tissue"].unique())
    samples = samples.with_columns(slide_id=pl.col("sample_id").str.replace(r"(?i)-SM-\w+$", ""))
    found = slides.select("slide_id", "donor_id", "tissue").match_to_schema(
        {"donor_id": pl.String, "tissue": pl.String, **HANDLING_SCHEMA}, missing_columns="insert"
    )
    numbers, centre = pl.col("ischemic_minutes", "autolysis"), pl.col("batch").drop_nulls().mode().min()
    for keys in (["donor_id"], ["donor_id", "tissue"], ["slide_id"]):
        typical = samples.group_by(keys).agg(numbers.median(), centre)
        found = found.update(typical.drop("autolysis") if keys == ["donor_id"] else typical, on=keys)
    return found.select(*HANDLING_SCHEMA).sort("slide_id")


def _read(path: Path, tissues: Iterable[str]) -> pl.DataFrame:
    table = read_table(path, {*SAMPLE_KEYS, *_KEYS.values()})
    samples, sample = samples_in_table(table, tissues), table.find(SAMPLE_KEYS)
    assert sample is not None
    readers: dict = {"ischemic_minutes": table.numbers, "autolysis": partial(read_autolysis, table)}
    values = {
        name: readers.get(name, table.values)(column)
        for name, key in _KEYS.items()
        if (column := table.find([key])) is not None
    }
    listed = pl.DataFrame({"sample_id": read_sample_ids(table, sample), **values})
    absent = {name: pl.lit(None, HANDLING_SCHEMA[name]) for name in _KEYS if name not in values}
    return samples.join(listed, on="sample_id").with_columns(**absent)
