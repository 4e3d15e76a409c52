"""The slide table: a row for each slide, with its donor, tissue and age."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.ages import AGE_KEYS, KIND_KEYS, UNIT_KEYS, find_age, read_ages
from histo_assets.tables.column_names import ColumnNames, named_columns, naming_advice
from histo_assets.tables.dates import ages_from_dates
from histo_assets.tables.donor_values import check_donors
from histo_assets.tables.handling import batch_columns, read_autolysis, read_batches
from histo_assets.tables.own_columns import own_columns
from histo_assets.tables.sexes import read_sexes
from histo_assets.tables.spelling import header_key, slide_id_from, unify, unify_ids
from histo_assets.tables.table import RivalColumnsError, Table, read_table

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
    "autolysis": pl.Float64(),
    "batch": pl.String(),
    "visit": pl.String(),
}

_SPELLINGS = {
    "slide_id": "slideid | tissuesampleid slide slidename imageid image imagename | sampleid sample",
    "donor_id": "donorid | subjectid subjid patientid participantid donor subject patient participant "
    "| caseid | case",
    "tissue": "tissue | tissuesitedetail smtsd | tissuetype tissuename organ",
    "sex": "sex | gender sexmf",
    "path": "path | slidepath filepath imagepath | filename file slidefile",
    "mpp": "mpp | mpp\u03bcmpx mppumpx mpp\u03bcm mppum micronsperpixel umperpixel "
    "\u03bcmpx umpx pixelsize\u03bcm pixelsizeum",
    "cohort": "cohort",
    "ischemic_minutes": "ischemicminutes | ischaemicminutes ischemictimeminutes ischemictimemin "
    "| trischd | smtsisch",
    "hardy_scale": "hardyscale | dthhrdy hardy",
    "pathology_categories": "pathologycategories",
    "pathology_notes": "pathologynotes",
    "autolysis": "autolysis | autolysisscore autolysisgrade smatsscr",
    "visit": "visit | visitnumber visitno visitid visitname | timepoint",
    "birth_date": "birthdate | dateofbirth | dob | born",
    "collection_date": "collectiondate | dateofcollection | biopsydate dateofbiopsy "
    "| sampledate samplingdate | surgerydate dateofsurgery | harvestdate | sacrificedate | "
    "necropsydate | autopsydate",
}
RANKED_KEYS = {name: [rank.split() for rank in keys.split("|")] for name, keys in _SPELLINGS.items()}
"""The header keys that each column goes by, in ranks, best first. Two columns of one rank must agree."""
HEADER_KEYS = {
    name: [key for rank in ranks for key in rank] for name, ranks in (RANKED_KEYS | {"age": AGE_KEYS}).items()
}
KNOWN_KEYS = frozenset(key for keys in HEADER_KEYS.values() for key in keys)
FOR_FITTING = ("slide_id", "donor_id", "tissue", "age")
_KEPT_AS_OWN = ("birth_date", "collection_date")
_SPECIMEN_STATE = r"(?i)tumou?r|normal|cancer|malignant|benign|healthy|metasta|control|ffpe|frozen"
_UNITS = {"mpp": r"\s*[u\u00b5\u03bc]m(/px|/pixel)?$", "ischemic_minutes": r"\s*min(utes)?$"}


@dataclass(frozen=True)
class Metadata:
    rows: pl.DataFrame
    """Always the columns of METADATA_SCHEMA, null where the table has none."""
    user_columns: pl.DataFrame
    """`slide_id`, and the table's other columns."""
    notes: tuple[str, ...]
    """Rows that were skipped, and donor ids that were joined."""
    batch_columns: tuple[str, ...] = ()
    """Their headers. They are among the user's own columns too."""

    @property
    def every_column(self) -> pl.DataFrame:
        return self.rows.hstack(self.user_columns.drop("slide_id"))

    @property
    def kept(self) -> list[str]:
        """The notes, for a study."""
        return self._notes_with("Columns of your own, kept in the warehouse's tables slides and slide_ages")

    @property
    def unused(self) -> list[str]:
        """The notes, for work that does nothing with the user's own columns."""
        return self._notes_with(
            "Columns of the metadata that are not used here, and that `histo associate` can test"
        )

    @property
    def variables(self) -> list[str]:
        return [name for name in self.user_columns.columns[1:] if name not in self.batch_columns]

    def _notes_with(self, heading: str) -> list[str]:
        names = self.variables
        return [*self.notes, f"{heading}: {first_few(names, 20)}"] if names else list(self.notes)


def read_metadata(
    path: Path, required: Sequence[str] = FOR_FITTING, names: ColumnNames | None = None
) -> pl.DataFrame:
    return load_metadata(path, required, names).rows


def load_metadata(
    path: Path, required: Sequence[str] = FOR_FITTING, names: ColumnNames | None = None
) -> Metadata:
    return metadata_in_table(read_table(path, known_keys(names or {})), required, names)


def known_keys(names: ColumnNames) -> frozenset[str]:
    return KNOWN_KEYS.union(header_key(header) for headers in names.values() for header in headers)


def metadata_in_table(table: Table, required: Sequence[str], names: ColumnNames | None = None) -> Metadata:
    named = named_columns(table, names or {})
    try:
        at = _find_columns(table, {name: columns[0] for name, columns in named.items() if name != "batch"})
    except RivalColumnsError as error:
        raise HistoError(f"{error} {naming_advice(error.name, error.header)}") from None
    if "slide_id" not in at and "path" in at:
        at["slide_id"] = at["path"]
    is_dated = at.keys() >= {"birth_date", "collection_date"} and not (
        "age" in at and table.values(at["age"]).count()
    )
    if is_dated:
        at["age"] = at["birth_date"]
    if absent := [name for name in dict.fromkeys(["slide_id", *required]) if name not in at]:
        raise table.missing_columns(absent, naming_advice(absent[0]))

    found: dict[str, pl.Series] = {}
    for name, column in at.items():
        match name:
            case "slide_id":
                found[name] = read_slide_ids(table, column)
            case "donor_id" | "tissue" | "cohort":
                found[name] = (unify_ids if name == "donor_id" else unify)(table.values(column))
                if name in required:
                    table.refuse(
                        found[name].is_null(), column, f"{name} is missing. Fill it in or delete the row."
                    )
            case "age":
                dates = (column, at.get("collection_date", column))
                found |= ages_from_dates(table, *dates) if is_dated else read_ages(table, column)
            case "birth_date" | "collection_date":
                continue
            case "sex":
                found[name] = read_sexes(table, column)
            case "mpp" | "ischemic_minutes":
                found[name] = _finite_numbers(table, column, _UNITS[name])
            case "autolysis":
                found[name] = read_autolysis(table, column)
            case _:
                found[name] = table.values(column)
    if batches := batch_columns(table) + named.get("batch", []):
        found["batch"] = read_batches(table, batches)
    if "mpp" in at:
        table.refuse(found["mpp"] <= 0, at["mpp"], "the pixel size must be above zero, or empty.")

    metadata = pl.DataFrame(found).match_to_schema(METADATA_SCHEMA, missing_columns="insert")
    repeats = check_donors(table, metadata, at)
    used = {column for name, column in at.items() if name not in _KEPT_AS_OWN}
    used |= {column for column, key in enumerate(table.keys) if key in UNIT_KEYS + KIND_KEYS}
    used |= {column for column in batches if table.keys[column] == "batch" and len(set(batches)) == 1}
    user_columns = pl.DataFrame([metadata["slide_id"], *own_columns(table, used)])
    headers = tuple(dict.fromkeys(table.headers[column] for column in batches))
    notes = [*table.notes, *_respelt_donors(table, metadata, at), *repeats]
    notes += [f"Columns taken as batches: {first_few(list(headers))}"] * bool(headers)
    return Metadata(metadata, user_columns, tuple(notes), headers)


def _find_columns(table: Table, named: dict[str, int]) -> dict[str, int]:
    found = {
        name: table.choose(name, ranks, partial(_meaning, table, name))
        for name, ranks in RANKED_KEYS.items()
        if name not in named
    }
    found["age"] = None if "age" in named else find_age(table)
    at = {name: at for name, at in found.items() if at is not None and at not in named.values()} | named
    if "tissue" in at.keys() - named and (organ := table.find(["organ"])) not in (None, at["tissue"]):
        # Within an organ, `tissue` may name a part. It may not say tumour or normal, or span organs.
        pairs = pl.DataFrame(
            {"tissue": unify(table.values(at["tissue"])), "organ": unify(table.values(organ))}
        )
        tissues = pairs.drop_nulls().unique()["tissue"]
        if tissues.is_duplicated().any() or (len(tissues) and tissues.str.contains(_SPECIMEN_STATE).all()):
            raise table.two_candidates("tissue", at["tissue"], organ)
    return at


def _meaning(table: Table, name: str, column: int) -> pl.Series:
    """What two candidates for a column must agree in."""
    cells = table.values(column)
    match name:
        case "slide_id" | "path":
            return slide_id_meaning(table, column)
        case "donor_id":
            donors = unify_ids(cells).to_frame("donor").with_row_index()
            return donors.select(pl.first("index").over("donor")).to_series()
        case "sex":
            return read_sexes(table, column)
        case "mpp" | "ischemic_minutes":
            return _finite_numbers(table, column, _UNITS[name])
    return cells.str.to_lowercase()


def slide_id_meaning(table: Table, column: int) -> pl.Series:
    names = table.text(column).str.replace(r"^.*[/\\]", "")
    return pl.Series([name and slide_id_from(name).lower() for name in names], dtype=pl.String)


def _respelt_donors(table: Table, metadata: pl.DataFrame, at: dict[str, int]) -> list[str]:
    if "donor_id" not in at:
        return []
    ids = metadata.select("donor_id", written=table.values(at["donor_id"])).unique().sort(pl.all())
    pairs = [f"{written} = {donor}" for donor, written in ids.rows() if donor != written]
    return [f"Donor ids that differ only in spelling, and count as one: {first_few(pairs)}"] * bool(pairs)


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
