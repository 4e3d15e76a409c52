"""DuckDB. Nothing ever opens the study's database file for writing."""

import fcntl
import mmap
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from histo_assets.errors import HistoError
from histo_assets.store.formats import VERSIONS, check_version

FILE_NAME = "warehouse.duckdb"
_FORMAT_TABLE = "histo_assets_format"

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
        listed = pl.DataFrame({"format_version": [VERSIONS["warehouse"]], "tables": [sorted(tables)]})
        database.from_arrow(listed.to_arrow()).create(_FORMAT_TABLE)
        for name, table in tables.items():
            database.from_arrow(table.to_arrow()).create(name)
            database.execute(f'COMMENT ON TABLE "{name}" IS {duckdb.ConstantExpression(descriptions[name])}')


def carry_over(old: Path, new: Path) -> None:
    """Copy the tables, views and macros that users have added to the old file."""
    with _copy_of(old, new.parent) as database:
        listed = database.table(_FORMAT_TABLE).pl()
        # Format 1 has no list, and only our tables have a comment there.
        commented = database.sql("SELECT table_name FROM duckdb_tables() WHERE comment IS NOT NULL").pl()
        for name in (_FORMAT_TABLE, *(listed["tables"][0] if "tables" in listed else commented.to_series())):
            quoted = name.replace('"', '""')
            database.execute(f'DROP TABLE IF EXISTS "{quoted}"')
        database.execute(f"ATTACH {duckdb.ConstantExpression(str(new))} AS new")
        try:
            database.execute("COPY FROM DATABASE old TO new")
        except duckdb.CatalogException as error:
            raise HistoError(f"What you added to {old} cannot be kept. Rename or drop it. {error}") from None


def is_warehouse(path: Path) -> bool:
    """By its catalogue's bytes, since a notebook that has the file open may keep others from opening it."""
    with path.open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(_FORMAT_TABLE.encode()) >= 0


def is_open_for_writing(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            return True
    return False


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


@contextmanager
def _copy_of(path: Path, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """With what its log holds. A copy can be opened and changed whoever has the file itself open."""
    with TemporaryDirectory(dir=scratch) as folder:
        shutil.copyfile(path, copy := Path(folder, "old.duckdb"))
        if log_of(path).exists():
            shutil.copyfile(log_of(path), log_of(copy))
        with duckdb.connect(copy, config=_OFFLINE) as database:
            yield database


def query(path: Path, sql: str) -> pl.DataFrame:
    if not path.exists():
        raise HistoError(f"There is no warehouse yet. Build it with `histo run {path.parent}`.")
    try:
        connection = duckdb.connect(path, read_only=True, config=_OFFLINE)
    except duckdb.IOException as error:
        raise HistoError(f"{error}\nIn a notebook, connect to the warehouse with read_only=True.") from None
    with connection as database:
        check_version("warehouse", database.table(_FORMAT_TABLE).fetchall()[0][0], path)
        try:
            rows = database.sql(sql)
            if rows is None:
                raise HistoError("The query gives no table. Try SHOW TABLES.")
            return rows.pl()
        except duckdb.Error as error:
            raise HistoError(str(error)) from None
        except pl.exceptions.ComputeError:
            raise HistoError("A column is of a type that cannot be shown. Cast it to VARCHAR.") from None
