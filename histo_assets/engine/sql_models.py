"""The SQL models in dbt_like_sql/: their lineage, from the query, and their checks, from the header.

A header is a description, then any of these lines. With `warn` in front, a failure does not stop the run.

    -- unique: slide_id
    -- references: donor_id donors
    -- range: age 0 125

A line such as `-- job: check_tables` puts the model in a named job.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import sqlglot
from sqlglot import exp

_CHECK_LINE = re.compile(r"(warn )?(unique|references|range): (.+)")
_JOB = "job: "


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    is_blocking: bool
    sql: str = ""
    """Counts the offending rows of a table named `checked`. Without it, the step's build counts them."""
    other_table: str | None = None


@dataclass(frozen=True)
class SqlModel:
    name: str
    layer: str
    description: str
    sql: str
    checks: tuple[Check, ...]
    tables: tuple[str, ...]
    """Every table that the query or a check reads."""
    jobs: tuple[str, ...]


@cache
def sql_models() -> list[SqlModel]:
    return [parse_model(path) for path in sorted(Path(str(files("dbt_like_sql"))).glob("*/*.sql"))]


def parse_model(path: Path) -> SqlModel:
    sql = path.read_text(encoding="utf-8")
    header = [line.removeprefix("--").strip() for line in sql.splitlines() if line.startswith("--")]
    checks = tuple(_check(*found.groups()) for line in header if (found := _CHECK_LINE.fullmatch(line)))
    query = sqlglot.parse_one(sql, dialect="duckdb")
    tables = {table.name for table in query.find_all(exp.Table)} - {
        cte.alias for cte in query.find_all(exp.CTE)
    }
    tables |= {check.other_table for check in checks if check.other_table}
    description = " ".join(
        line for line in header if not (_CHECK_LINE.fullmatch(line) or line.startswith(_JOB))
    )
    jobs = tuple(line.removeprefix(_JOB) for line in header if line.startswith(_JOB))
    return SqlModel(path.stem, path.parent.name, description, sql, checks, tuple(sorted(tables - {""})), jobs)


def _check(warn: str | None, kind: str, arguments: str) -> Check:
    words, other = arguments.split(), None
    if kind == "unique":
        name, columns = f"unique_{'_'.join(words)}", ", ".join(words)
        description = f"Each row has its own ({columns})."
        missing = " OR ".join(f"{column} IS NULL" for column in words)
        offending = f"QUALIFY count(*) OVER (PARTITION BY {columns}) > 1 OR {missing}"
    elif kind == "references":
        column, other = words
        name, description = f"{column}_in_{other}", f"Each {column} is in {other}."
        offending = f"ANTI JOIN {other} USING ({column})"
    else:
        column, low, high = words
        name, description = f"{column}_in_range", f"{column} is from {low} to {high}, or missing."
        offending = f"WHERE {column} NOT BETWEEN {low} AND {high}"
    return Check(name, description, not warn, f"SELECT count(*) FROM (FROM checked {offending})", other)
