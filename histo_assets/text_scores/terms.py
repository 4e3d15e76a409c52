"""The terms that text models score."""

from pathlib import Path

from histo_assets.errors import HistoError

DEFAULT_TERMS = Path(__file__).with_name("terms.txt")
"""74 terms of normal histology, then 76 of pathology. A language model wrote the list."""
MAX_TERMS = 2000


def read_terms(path: Path) -> list[str]:
    """A .txt file with a term on each line, or a table with a `term` column. Repeats count once."""
    from histo_assets.tables.table import read_table
    from histo_assets.tables.text_files import read_text

    if path.suffix.lower() == ".txt":
        lines = read_text(path).removeprefix("\ufeff").splitlines()
    else:
        table = read_table(path, headers := ["term", "terms"])
        if (column := table.find(headers)) is None:
            raise table.missing_columns(["term"])
        lines = table.text(column).drop_nulls().to_list()
    terms = list(dict.fromkeys(" ".join(line.split()) for line in lines if line.strip()))
    if not 1 <= len(terms) <= MAX_TERMS:
        raise HistoError(f"{path} has {len(terms):,} terms. Give from 1 to {MAX_TERMS:,}.")
    return terms
