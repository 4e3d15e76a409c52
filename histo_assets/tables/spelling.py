"""One spelling for headers, ids and names, shared by every reader so that joins can be exact."""

import re
import unicodedata

import polars as pl

SLIDE_SUFFIXES = (
    *(".ome.tiff", ".ome.tif", ".ome.btf", ".ome.tf2", ".ome.tf8", ".tiff", ".tif", ".btf", ".qptiff"),
    *(".svs", ".ndpi", ".czi", ".mrxs", ".scn", ".bif", ".svslide", ".vms", ".vmu", ".avs"),
)
_SUFFIX = re.compile(rf"(?<=.)({'|'.join(map(re.escape, SLIDE_SUFFIXES))})+$", re.IGNORECASE)
_INVISIBLE = "[\u200b\u200e\u200f\u2060\ufeff]"
_MISSING = [
    "na",
    "n/a",
    *("n.a.", "n.a", "n.d.", "n.d", "n/d", "n. d.", "n/k", "k.a.", "missing", "'--"),
    *("not available", "not applicable", "not determined", "not known", "not recorded", "not reported"),
    *("[not available]", "[not applicable]", "[unknown]"),
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "unknown",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "?",
]


def clean(text: str) -> str:
    """Without the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub(_INVISIBLE, "", text).replace("\xa0", " "))
    return text.strip()


def clean_cells(cells: pl.Series) -> pl.Series:
    """`clean` for a column; an empty cell is null."""
    if cells.str.len_bytes().sum() == cells.str.len_chars().sum():
        return cells.str.strip_chars().replace("", None)
    visible = cells.str.replace_all(_INVISIBLE, "").str.replace_all("\xa0", " ")
    return visible.str.normalize("NFC").str.strip_chars().replace("", None)


def blank_missing(cells: pl.Series) -> pl.Series:
    """Null for NA and its like."""
    return cells.set(cells.str.to_lowercase().is_in(_MISSING).fill_null(value=False), None)


def header_key(header: str) -> str:
    """`Slide ID`, `slide_id` and `SlideId` are all `slideid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def slide_id_from(name: str) -> str:
    """Every trailing slide extension goes, so an id that is written out and read again stays the same."""
    return _SUFFIX.sub("", clean(name)).rstrip()


def organ_of(tissue: str) -> str:
    """A tissue's name up to " - ", as in GTEx's "Brain - Cortex"."""
    return tissue.partition(" - ")[0]


def unify(names: pl.Series) -> pl.Series:
    """Give names that differ only in case, spacing or typography their commonest spelling."""
    key = (
        pl.col("name")
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\s|\.$", "")
        .str.replace_all(r"\p{Dash}", "-")
        .str.replace_all("\u2019", "'")
    )
    return _commonest(names, key)


def unify_ids(ids: pl.Series) -> pl.Series:
    """As `unify`, and punctuation, accents and leading zeros do not count. `1-11` is still not `11-1`."""
    key = (
        pl.col("name")
        .str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace(r"^(\d+)[.,]0$", "$1")
        .str.replace_all(r"0*(\d+)", "<$1>")
        .str.replace_all(r"[\s\p{P}\p{Dash}\u0300-\u036f]", "")
    )
    return _commonest(unify(ids), key)


def _commonest(names: pl.Series, key: pl.Expr) -> pl.Series:
    name = pl.col("name")
    spellings = (
        names.rename("name")
        .drop_nulls()
        .value_counts()
        .sort("count", name.str.len_bytes(), name, descending=[True, False, False])
        .with_columns(common=name.first().over(key).str.replace_all(r"\s+", " "))
    )
    return names.replace(spellings["name"], spellings["common"])
