"""DuckDB. Nothing ever opens the study's database file for writing."""

from collections.abc import Mapping
from pathlib import Path

import duckdb
import polars as pl

from histo_assets.errors import HistoError
from histo_assets.store.formats import VERSIONS, check_version

FILE_NAME = "warehouse.duckdb"

Tables = Mapping[str, pl.DataFrame]

# DuckDB would otherwise download extensions on demand.
_OFFLINE: dict = {"autoinstall_known_extensions": False}


def connect(tables: Tables) -> duckdb.DuckDBPyConnection:
    """An in-memory database with a view of each table."""
    # With no temp_directory, nothing can spill outside the study.
    connection = duckdb.connect(config=_OFFLINE | {"temp_directory": ""})
    for name, table in tables.items():
        connection.register(name, table.to_arrow())
    return connection


def build(tables: Tables, descriptions: Mapping[str, str], path: Path) -> None:
    with duckdb.connect(path, config=_OFFLINE) as database:
        database.sql(f"SELECT {VERSIONS['warehouse']} AS format_version").create("histo_assets_format")
        for name, table in tables.items():
            database.from_arrow(table.to_arrow()).create(name)
            database.execute(f'COMMENT ON TABLE "{name}" IS {duckdb.ConstantExpression(descriptions[name])}')


def query(path: Path, sql: str) -> pl.DataFrame:
    if not path.exists():
        raise HistoError(f"There is no warehouse yet. Build it with `histo run {path.parent}`.")
    try:
        connection = duckdb.connect(path, read_only=True, config=_OFFLINE)
    except duckdb.IOException as error:
        raise HistoError(f"{error}\nIn a notebook, connect to the warehouse with read_only=True.") from None
    with connection as database:
        check_version("warehouse", database.sql("FROM histo_assets_format").fetchall()[0][0], path)
        try:
            rows = database.sql(sql)
            if rows is None:
                raise HistoError("The query gives no table. Try SHOW TABLES.")
            return rows.pl()
        except duckdb.Error as error:
            raise HistoError(str(error)) from None
        except pl.exceptions.ComputeError:
            raise HistoError("A column is of a type that cannot be shown. Cast it to VARCHAR.") from None
