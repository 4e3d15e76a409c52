"""Gene sets, from GMT files or Enrichr's libraries."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.spelling import clean
from histo_assets.tables.text_files import read_text

GENE_SETS_SCHEMA = pl.Schema(dict.fromkeys(("library", "gene_set", "gene"), pl.String))


def read_gmt(path: Path) -> pl.DataFrame:
    """A row for each set and gene, with symbols in upper case. The library is the file's name."""
    sets: dict[str, list[str]] = {}
    for row, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        name, *cells = (clean(cell).strip('"') for cell in line.split("\t"))
        if not name or len(cells) < 2:
            raise HistoError(
                f"{path}, row {row}: a GMT row is a name, a description and genes, between tabs."
            )
        if set(sets.setdefault(name, cells[1:])) != set(cells[1:]):
            raise HistoError(f"{path}, row {row}: a second, different set named {name!r}. Rename one.")
    if not sets:
        raise HistoError(f"{path} has no gene sets.")
    return _as_table(path.name.removesuffix(".gz").removesuffix(".gmt"), sets)


def download_enrichr_library(name: str) -> pl.DataFrame:
    """The sets come here and are tested here, so no result of the study is sent."""
    import gseapy

    try:
        return _as_table(name, gseapy.get_library(name))
    except Exception as error:  # noqa: BLE001 (gseapy raises plain Exception)
        raise HistoError(f"Cannot get the library {name!r} from Enrichr: {str(error)[:200]}") from None


def _as_table(library: str, sets: Mapping[str, Iterable[str]]) -> pl.DataFrame:
    rows = {(library, name, gene.upper()) for name, genes in sets.items() for gene in genes if gene}
    return pl.DataFrame(sorted(rows), schema=GENE_SETS_SCHEMA, orient="row")
