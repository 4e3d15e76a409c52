"""Values that occur nowhere by chance, planted in a study's dbGaP file, and the search for them."""

import gzip
import re
import struct

import polars as pl

from histo_assets.blood.model import SUFFIX as BLOOD_SUFFIX
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.study import load_study

TEXT, NUMBER, AGE_DIGITS = "ZQXMARK", "73194.25", ".3182641"
_AS_TEXT = re.compile(rb"zqxmark|7319\d\.25|\.3182641", re.IGNORECASE)


def read_dbgap(study):
    text = gzip.decompress(load_study(study).inputs.dbgap_phenotypes.read_bytes())
    rows = [line for line in text.splitlines() if line and not line.startswith(b"#")]
    return pl.read_csv(b"\n".join(rows), separator="\t", infer_schema=False, quote_char=None)


def write_dbgap(study, table, tail=""):
    text = table.write_csv(separator="\t", quote_style="never") + tail
    load_study(study).inputs.dbgap_phenotypes.write_bytes(gzip.compress(text.encode(), mtime=0))


def with_cell(table, donor, column, value):
    own = pl.when(SUBJID=donor).then(pl.lit(value)).otherwise(column)
    return table.with_columns(own.alias(column))


def plant(study):
    row = pl.int_range(pl.len())
    table = read_dbgap(study).with_columns(
        AGE=pl.col("AGE") + AGE_DIGITS,
        COHORT=TEXT + (row % 2).cast(pl.String),
        TRISCHD=pl.format("7319{}.25", row % 10),
        BMI=pl.format("7319{}.25", row * 3 % 10),
        MHSMKSTS=pl.when(row % 3 == 0).then(pl.lit(TEXT)).otherwise("MHSMKSTS"),
        DTHSEASON=TEXT + pl.col("DTHSEASON"),
        MHGENCMT=f'{TEXT} "a note" ' + row.cast(pl.String),
    )
    write_dbgap(study, table)


def leaks(site):
    """The logs, Dagster's files, stamps and model files that hold a marker."""
    models = [path for path in site.study.rglob("*") if path.suffix in (CLOCK_SUFFIX, BLOOD_SUFFIX)]
    others = [
        *site.logs.glob("*.log"),
        *(site.study / ".dagster").rglob("*"),
        *site.study.rglob("*.stamp.json*"),
    ]
    return [path for path in [*models, *others] if path.is_file() and holds_marker(path, path in models)]


def holds_marker(path, has_arrays=False):
    content = path.read_bytes()
    numbers = [float(f"{years}{AGE_DIGITS}") for years in range(21, 71)]
    numbers += [float(f"7319{digit}.25") for digit in range(10)]
    packed = [struct.pack(kind, number) for number in numbers for kind in ("d", "f")] if has_arrays else []
    return bool(_AS_TEXT.search(content)) or any(own in content for own in packed)
