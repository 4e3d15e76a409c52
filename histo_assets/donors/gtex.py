"""What is particular to GTEx: its known faults, and its open phenotype file."""

from pathlib import Path

import polars as pl

from histo_assets.tables.ages import read_ages
from histo_assets.tables.metadata import HEADER_KEYS, KNOWN_KEYS
from histo_assets.tables.sexes import read_sexes
from histo_assets.tables.table import read_table

MISLABELLED_SLIDES: dict[str, str] = dict.fromkeys(
    ["GTEX-1GMR2-0426", "GTEX-1S82U-0426", "GTEX-11ZTS-0426"], "reported as mislabelled by Abila et al. 2026"
)
RARE_TISSUES: tuple[str, ...] = (
    "Bladder",
    "Cervix - Ectocervix",
    "Cervix - Endocervix",
    "Fallopian Tube",
    "Kidney - Medulla",
)
HARDY_SCALE = {
    "0": "Ventilator case",
    "1": "Fast death - violent",
    "2": "Fast death - natural causes",
    "3": "Intermediate death",
    "4": "Slow death",
}
OPEN_PHENOTYPES_SCHEMA: dict[str, pl.DataType] = {
    "donor_id": pl.String(),
    "sex": pl.String(),
    "age": pl.Float64(),
    "age_kind": pl.String(),
    "hardy_scale": pl.String(),
}


def is_gtex(metadata: pl.DataFrame) -> bool:
    """Whether most slides have GTEx ids."""
    return 2 * metadata["slide_id"].str.contains(r"(?i)^GTEX-[A-Z0-9]+-\d{4}").sum() > metadata.height


def read_open_phenotypes(path: Path) -> pl.DataFrame:
    table = read_table(path, KNOWN_KEYS)
    wanted = {"SUBJID": "donor_id", "SEX": "sex", "AGE": "age", "DTHHRDY": "hardy_scale"}
    at = {
        header: column
        for header, name in wanted.items()
        if (column := table.find(HEADER_KEYS[name])) is not None
    }
    if absent := [header for header in wanted if header not in at]:
        raise table.missing_columns(absent)
    donors = table.values(at["SUBJID"])
    table.refuse(donors.is_null(), at["SUBJID"], "the donor id is empty. Fill it in or delete the row.")
    table.refuse_repeats(donors, at["SUBJID"], "donor")
    hardy = table.values(at["DTHHRDY"]).str.strip_suffix(".0").replace(HARDY_SCALE)
    table.refuse(~hardy.is_in(list(HARDY_SCALE.values())), at["DTHHRDY"], "not a Hardy scale code, 0 to 4.")
    return pl.DataFrame(
        {
            "donor_id": donors,
            "sex": read_sexes(table, at["SEX"]),
            **read_ages(table, at["AGE"]),
            "hardy_scale": hardy,
        },
        schema=OPEN_PHENOTYPES_SCHEMA,
    )
