"""The tissue and donor of each molecular sample."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.spelling import header_key, unify, unify_ids
from histo_assets.tables.table import Table, read_table

WHOLE_BLOOD = "Whole Blood"
SAMPLES_SCHEMA: dict[str, pl.DataType] = {
    "sample_id": pl.String(),
    "donor_id": pl.String(),
    "tissue": pl.String(),
}
SAMPLE_KEYS = ["sampid", "sampleid", "sample", "samplename", "geoaccession"]
_TISSUE_KEYS = ["smtsd", "tissueid", "tissuesitedetailid", *HEADER_KEYS["tissue"]]


def read_samples(path: Path, tissues: Iterable[str] = ()) -> pl.DataFrame:
    """SAMPLES_SCHEMA, from GTEx's sample attributes, its list of RNA-seq samples or a table like them.

    A tissue takes its spelling in `tissues`, or WHOLE_BLOOD, if only case and punctuation differ:
    `Skin_Sun_Exposed_Lower_leg` becomes `Skin - Sun Exposed (Lower leg)`. Without a donor column,
    the donor is the first two fields of a GTEx sample id. Rows without a tissue are left out.
    """
    return samples_in_table(
        read_table(path, {*SAMPLE_KEYS, *_TISSUE_KEYS, *HEADER_KEYS["donor_id"]}), tissues
    )


def samples_in_table(table: Table, tissues: Iterable[str]) -> pl.DataFrame:
    sample, tissue = table.find(SAMPLE_KEYS), table.find(_TISSUE_KEYS)
    if sample is None or tissue is None:
        raise table.missing_columns(["sample_id" if sample is None else "tissue"])
    ids = read_sample_ids(table, sample)
    if (donor := table.find(HEADER_KEYS["donor_id"])) is not None:
        donors = unify_ids(table.values(donor))
        table.refuse(donors.is_null(), donor, "the donor id is empty. Fill it in or delete the row.")
    elif ids.str.starts_with("GTEX-").any() or table.keys[sample] == "sampid":
        donors = ids.str.extract(r"^([^-]+(-[^-]+)?)")
    else:
        raise table.missing_columns(["donor_id"])
    names = unify(table.values(tissue))
    spellings = {header_key(name): name for name in (WHOLE_BLOOD, *tissues)}
    respelt = {name: spellings.get(header_key(name), name) for name in names.drop_nulls().unique()}
    return pl.DataFrame(
        {"sample_id": ids, "donor_id": donors, "tissue": names.replace(respelt)}, schema=SAMPLES_SCHEMA
    ).drop_nulls()


def read_sample_ids(table: Table, column: int) -> pl.Series:
    ids = table.text(column)
    table.refuse(ids.is_null(), column, "the sample id is empty. Fill it in or delete the row.")
    table.refuse_repeats(ids, column, "sample")
    return ids
