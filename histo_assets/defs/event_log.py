"""Dagster's SQLite event log, with its connections kept. The files are those of the stock class.

The stock class makes an engine, compiles its SQL and syncs the disk several times for every event, and a
study of GTEx's size has 150,000 events. This leans on Dagster's internals, which pyproject.toml pins.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dagster._core.storage.event_log import SqliteEventLogStorage
from sqlalchemy import Connection, Engine, create_engine, event

_INDEX = "index"
_BUSY_TIMEOUT_S, _SHOW_EVERY_S = 30, 1


class HeldEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, Engine] = {}
        self._tables: set[str] = set()
        self._columns: set[str] = set()
        self._shown_at = 0.0
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "HeldEventLog":
        return cls(inst_data=inst_data, **config_value)

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()

    def _has_asset_key_col_on_connection(self, conn: Connection, column_name: str) -> bool:
        if column_name not in self._columns and super()._has_asset_key_col_on_connection(conn, column_name):
            self._columns.add(column_name)
        return column_name in self._columns

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock, self._engine(shard).connect() as connection:
            with connection.begin():
                yield connection
            if shard != _INDEX and time.monotonic() > self._shown_at + _SHOW_EVERY_S:
                # The UI follows a run by watching its database file, which only a checkpoint touches.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
                self._shown_at = time.monotonic()

    def _engine(self, shard: str) -> Engine:
        if shard not in self._engines:
            for earlier_run in self._engines.keys() - {_INDEX} if shard != _INDEX else ():
                self._engines.pop(earlier_run).dispose()
            engine = create_engine(
                self.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_TIMEOUT_S}
            )
            # With a write-ahead log, a power cut can then lose the last events, but never the database.
            event.listen(engine, "connect", lambda database, _: database.execute("PRAGMA synchronous=NORMAL"))
            self._initdb(engine)
            self._engines[shard] = engine
        return self._engines[shard]
