"""A user's own blood samples: their ages and, for a case-control study, their diseases."""

from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.ages import find_age, read_ages
from histo_assets.tables.counts import Counts, read_count_rows
from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.samples import SAMPLE_KEYS, read_sample_ids
from histo_assets.tables.spelling import unify, unify_ids
from histo_assets.tables.table import Table, read_table

HEALTHY = "healthy"
UNSTATED = "unstated"
CASE_CONTROL_SCHEMA = pl.Schema(
    dict.fromkeys(("sample_id", "subject_id", "series", "material", "label", "disease"), pl.String)
    | {"age": pl.Float64, "exclusion_reason": pl.String}
)

_KEYS = {
    "sample_id": [*SAMPLE_KEYS, "id"],
    "disease": ["disease", "diagnosis", "diseasestate", "diseasestatus", "condition", "group", "status"],
    "series": ["series", "seriesid", "batch", "study", "site", "cohort"],
    "material": ["material"],
    # Here a column named `case` says who is ill, not who is who.
    "subject_id": [key for key in HEADER_KEYS["donor_id"] if key != "case"],
    "age": HEADER_KEYS["age"],
}
_CONTROL = r"(?i)^((healthy|normal)([ _-](control|donor)s?)?|controls?|ctrl|hc)$"


def read_sample_ages(path: Path) -> dict[str, float | None]:
    table, at = _read(path, "age")
    return dict(zip(read_sample_ids(table, at["sample_id"]), read_ages(table, at["age"])["age"], strict=True))


def read_case_control(path: Path) -> pl.DataFrame:
    """CASE_CONTROL_SCHEMA. Without a series column, all samples are of one series."""
    table, at = _read(path, "disease")
    ids = read_sample_ids(table, at["sample_id"])
    found = {"sample_id": ids, "subject_id": ids, "series": UNSTATED, "material": UNSTATED}
    for name in [name for name in ("subject_id", "series", "material", "disease") if name in at]:
        found[name] = cells = (unify_ids if name == "subject_id" else unify)(table.values(at[name]))
        hint = f" Write {HEALTHY} for a control." if name == "disease" else ""
        table.refuse(cells.is_null(), at[name], f"{name} is missing. Fill it in or delete the row.{hint}")
    if "age" in at:
        found["age"] = read_ages(table, at["age"])["age"]
    samples = pl.DataFrame(found).with_columns(
        label="disease", disease=pl.col("disease").str.replace(_CONTROL, HEALTHY)
    )
    if (samples["disease"] == HEALTHY).n_unique() < 2:
        raise HistoError(
            f"{path} needs both cases and controls. In the column {table.headers[at['disease']]!r}, "
            f"write {HEALTHY} for a control and the disease for a case."
        )
    return samples.match_to_schema(CASE_CONTROL_SCHEMA, missing_columns="insert")


def read_listed_counts(path: Path, samples: pl.DataFrame) -> Counts:
    counts = read_count_rows(path, samples["sample_id"])
    if absent := sorted(set(samples["sample_id"]) - set(counts.samples)):
        raise HistoError(f"{path} lacks the samples {first_few(absent)}. Correct or delete their rows.")
    return counts


def _read(path: Path, required: str) -> tuple[Table, dict[str, int]]:
    table = read_table(path, {key for keys in _KEYS.values() for key in keys})
    at = {name: column for name, keys in _KEYS.items() if (column := table.find(keys)) is not None}
    if (age := find_age(table)) is not None:
        at["age"] = age
    if "sample_id" not in at and not table.keys[0]:
        at["sample_id"] = 0  # The row names of R or pandas.
    if absent := [name for name in ("sample_id", required) if name not in at]:
        raise table.missing_columns(absent)
    return table, at
