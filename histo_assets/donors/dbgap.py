"""dbGaP phenotype files and their dictionaries. The values are protected: no message shows a cell."""

import re
from pathlib import Path

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from histo_assets.errors import HistoError
from histo_assets.tables.spelling import clean
from histo_assets.tables.text_files import read_bytes, read_text

VALUES_SCHEMA: dict[str, pl.DataType] = {
    "donor_id": pl.String(),
    "variable": pl.String(),
    "value": pl.String(),
}
VARIABLES_SCHEMA: dict[str, pl.DataType] = {
    "variable": pl.String(),
    "description": pl.String(),
    "type": pl.String(),
    "unit": pl.String(),
}
CODES_SCHEMA: dict[str, pl.DataType] = {
    "variable": pl.String(),
    "code": pl.String(),
    "label": pl.String(),
    "is_missing": pl.Boolean(),
}

_DBGAP_ID = "DBGAP_SUBJECT_ID"
_DONOR_COLUMNS = ("SUBJID", "SUBJECT_ID", _DBGAP_ID)
_MARKERS = re.compile(rb"dbgap.subject.id|study accession: *phs\d|phv\d{8}|\btrischd\b", re.IGNORECASE)
_MISSING_WORDS = (
    r"(unknown|unk|missing|indeterminate|undetermined|refused|n/?a|(do not|don't) know|no (answer|data)"
    r"|not (reported|performed|done|tested|known|available|applicable|recorded|assessed|collected|specified))"
)
# The whole label must say so: "Cancer of unknown origin" is an answer.
_MISSING_LABEL = re.compile(
    rf"(test |result |data )?{_MISSING_WORDS}(( ?[/,] ?| or ){_MISSING_WORDS})*\.?", re.IGNORECASE
)


def is_dbgap(path: Path) -> bool:
    # Without its zero bytes, ASCII saved as UTF-16 matches too.
    return bool(_MARKERS.search(read_bytes(path, 2**16).replace(b"\0", b"")))


def read_values(path: Path) -> pl.DataFrame:
    """A row for each filled cell. Codes stay as they are; the dictionary says which mean missing."""
    # dbGaP quotes nothing, so a CSV parser would take a quote in free text for the start of a long cell.
    lines = [
        (row, [_unquote(cell) for cell in line.split("\t")])
        for row, line in enumerate(re.split(r"\r\n|\r|\n", read_text(path)), start=1)
        if line.strip() and not line.lstrip('"').startswith("#")
    ]
    header = [name.upper() for name in lines[0][1]] if lines else []
    donor_column = next((header.index(name) for name in _DONOR_COLUMNS if name in header), None)
    if donor_column is None:
        raise HistoError(
            f"{path} has no tab-separated header with SUBJID. Use the file as dbGaP supplies it."
        )
    variables = {at: lines[0][1][at] for at, name in enumerate(header) if name and name not in _DONOR_COLUMNS}
    if len(set(variables.values())) < len(variables):
        raise HistoError(f"{path}, row {lines[0][0]}: two columns have the same name.")
    if len(lines) == 1:
        raise HistoError(f"{path} has no rows of data.")

    values, donor_rows = [], dict[str, int]()
    for row, cells in lines[1:]:
        if any(cell and not (at < len(header) and header[at]) for at, cell in enumerate(cells)):
            raise HistoError(f"{path}, row {row}: more cells than the header has. Download the file again.")
        if not (donor := clean(cells[donor_column]) if donor_column < len(cells) else ""):
            raise HistoError(f"{path}, row {row}: {header[donor_column]} is empty.")
        if (first := donor_rows.setdefault(donor, row)) != row:
            raise HistoError(
                f"{path}, rows {first} and {row}: the same donor twice. Give each donor one row."
            )
        values += [(donor, variables[at], cell) for at, cell in enumerate(cells) if cell and at in variables]
    return pl.DataFrame(values, schema=VALUES_SCHEMA, orient="row")


def read_dictionary(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Variables and codes, from a data_dict.xml or a var_report.xml."""
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except ElementTree.ParseError, DefusedXmlException:
        raise HistoError(f"{path} is not a whole, plain XML file. Download it again from dbGaP.") from None
    variables, codes = {}, {}
    for element in root.iter("variable"):
        name = (element.get("var_name") or element.findtext("name") or "").strip()
        # A report repeats each variable for each consent group, with an id that ends in .c1, .c2 and so on.
        if not name or (name in variables and re.search(r"\.c\d+$", element.get("id", ""))):
            continue
        details = (
            element.findtext("description"),
            element.findtext("type") or element.get("reported_type") or element.get("calculated_type"),
            element.findtext("unit") or element.get("units"),
        )
        variables[name] = (name, *((detail or "").strip() or None for detail in details))
        for value in [*element.findall("value"), *element.iter("enum")]:
            label = " ".join((value.text or "").split())
            # Where the file holds the words themselves, there is no separate code.
            if code := value.get("code", label).strip():
                codes[name, code] = (name, code, label or code, bool(_MISSING_LABEL.fullmatch(label)))
    if not variables:
        raise HistoError(f"{path} describes no variables. Use dbGaP's data_dict.xml or var_report.xml.")
    return (
        pl.DataFrame(list(variables.values()), schema=VARIABLES_SCHEMA, orient="row"),
        pl.DataFrame(list(codes.values()), schema=CODES_SCHEMA, orient="row"),
    )


def find_dictionary(phenotypes: Path) -> Path | None:
    """The XML of the same table, beside the file. A data_dict is best: a report lacks unused codes."""
    accession = re.search(
        r"(pht\d+)(\.v\d+)?", phenotypes.name + read_bytes(phenotypes, 1024).decode("latin-1")
    )
    candidates = [
        path
        for kind in ("data_dict", "var_report")
        for path in sorted(phenotypes.parent.glob(f"*{kind}*.xml"))
        if not path.name.startswith(".")
    ]
    if accession:
        for wanted in (f"{accession[0]}.", accession[1]):
            if found := [path for path in candidates if wanted in path.name]:
                return found[0]
        candidates = [path for path in candidates if not re.search(r"pht\d", path.name)]
    tables = {re.sub(r"(\.p\d+\.)|data_dict|var_report|\.", "", path.name) for path in candidates}
    return candidates[0] if len(tables) == 1 else None


def _unquote(cell: str) -> str:
    """Undo the quoting that a spreadsheet adds on saving; any other quote is text."""
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell
