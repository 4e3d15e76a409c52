"""The slide table: a row for each slide, with its donor, tissue and age."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from histo_assets.sources.donors import read_ages, read_sexes
from histo_assets.sources.spelling import unify
from histo_assets.sources.tables import Table, read_table

METADATA_SCHEMA: dict[str, pl.DataType] = {
    "slide_id": pl.String(),
    "donor_id": pl.String(),
    "tissue": pl.String(),
    "age": pl.Float64(),
    "age_kind": pl.String(),
    "sex": pl.String(),
    "path": pl.String(),
    "mpp": pl.Float64(),
    "cohort": pl.String(),
    "ischemic_minutes": pl.Float64(),
    "hardy_scale": pl.String(),
    "pathology_categories": pl.String(),
    "pathology_notes": pl.String(),
}

_SPELLINGS = {
    "slide_id": "slideid tissuesampleid slide slidename imageid image imagename sampleid sample",
    "donor_id": "donorid subjectid subjid patientid participantid caseid "
    "donor subject patient participant case",
    "tissue": "tissue tissuetype tissuename tissuesitedetail smtsd organ",
    "age": "age ageyears ageinyears ageyrs ageyr agey donorage patientage chronologicalage ageatdeath "
    "agebracket agerange agegroup",
    "sex": "sex gender sexmf",
    "path": "path slidepath filepath imagepath filename file slidefile",
    "mpp": "mpp mpp\u03bcmpx mppumpx mpp\u03bcm mppum micronsperpixel umperpixel "
    "\u03bcmpx umpx pixelsize\u03bcm pixelsizeum",
    "cohort": "cohort",
    "ischemic_minutes": "ischemicminutes ischaemicminutes ischemictimeminutes ischemictimemin "
    "trischd smtsisch",
    "hardy_scale": "hardyscale dthhrdy",
    "pathology_categories": "pathologycategories",
    "pathology_notes": "pathologynotes",
}
HEADER_KEYS = {name: keys.split() for name, keys in _SPELLINGS.items()}
"""The header keys that each column goes by, best first."""
KNOWN_KEYS = frozenset(key for keys in HEADER_KEYS.values() for key in keys)
FOR_FITTING = ("slide_id", "donor_id", "tissue", "age")
_UNITS = {"mpp": r"\s*[u\u00b5\u03bc]m(/px|/pixel)?$", "ischemic_minutes": r"\s*min(utes)?$"}


def read_metadata(path: Path, required: Sequence[str] = FOR_FITTING) -> pl.DataFrame:
    return metadata_in_table(read_table(path, KNOWN_KEYS), required)


def metadata_in_table(table: Table, required: Sequence[str]) -> pl.DataFrame:
    """Always the columns of METADATA_SCHEMA, null where the table has none."""
    at = {name: column for name, keys in HEADER_KEYS.items() if (column := table.find(keys)) is not None}
    if "slide_id" not in at and "path" in at:
        at["slide_id"] = at["path"]
    if absent := [name for name in dict.fromkeys(["slide_id", *required]) if name not in at]:
        raise table.missing_columns(absent)

    found: dict[str, pl.Series] = {}
    for name, column in at.items():
        match name:
            case "slide_id":
                found[name] = read_slide_ids(table, column)
            case "donor_id" | "tissue" | "cohort":
                found[name] = unify(table.values(column))
                if name in required:
                    table.refuse(
                        found[name].is_null(), column, f"{name} is missing. Fill it in or delete the row."
                    )
            case "age":
                found |= read_ages(table, column)
            case "sex":
                found[name] = read_sexes(table, column)
            case "mpp" | "ischemic_minutes":
                found[name] = _finite_numbers(table, column, _UNITS[name])
            case _:
                found[name] = table.values(column)
    if "mpp" in at:
        table.refuse(found["mpp"] <= 0, at["mpp"], "the pixel size must be above zero, or empty.")

    metadata = pl.DataFrame(found).match_to_schema(METADATA_SCHEMA, missing_columns="insert")
    for name in ("age", "sex"):
        if name in at:
            _refuse_conflicts(table, metadata, name, at[name])
    return metadata


def read_slide_ids(table: Table, column: int) -> pl.Series:
    """A column of paths (to slides or their feature files) gives file names. Elsewhere a slash is text."""
    names = table.text(column)
    if table.keys[column] in HEADER_KEYS["path"]:
        names = names.str.replace(r"^.*[/\\]", "").str.replace(r"\.(h5|pt|npy)$", "").replace("", None)
    return table.slide_ids(column, names)


def _finite_numbers(table: Table, column: int, unit: str) -> pl.Series:
    cells = table.values(column).str.replace(unit, "")
    numbers = table.numbers(column, cells)
    bad = cells.is_not_null() & ~numbers.is_finite().fill_null(value=False)
    table.refuse(bad, column, "not a number. Write it without a unit, or leave it empty.")
    return numbers


def _refuse_conflicts(table: Table, metadata: pl.DataFrame, name: str, column: int) -> None:
    value, donor = pl.col(name), pl.col("donor_id")
    conflicts = metadata.filter(value.is_not_null(), donor.is_not_null()).filter(
        value != value.first().over(donor)
    )
    if conflicts.height:
        donor_id = conflicts["donor_id"][0]
        # One row for each value, so that the odd one out is among those named.
        rows = metadata.select(
            (donor == donor_id) & value.is_not_null() & pl.struct(donor, value).is_first_distinct()
        )
        table.refuse(
            rows.to_series(), column, f"conflicting {name} for donor {donor_id!r}. A donor has one {name}."
        )
