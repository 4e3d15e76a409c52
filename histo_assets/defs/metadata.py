"""A step's details as Dagster metadata."""

import math
from typing import Any

import dagster as dg
import polars as pl

from histo_assets.defs.columns import table_schema
from histo_assets.engine.building import Outcome


def outcome_metadata(outcome: Outcome) -> dict[str, Any]:
    details = outcome.stamp.details
    metadata = {
        name: _shown(value)
        for name, value in details.items()
        if name not in ("rows", "columns", "checks", "notes")
        and value is not None
        and not (isinstance(value, float) and not math.isfinite(value))
    }
    if "rows" in details:
        metadata["dagster/partition_row_count" if outcome.key else "dagster/row_count"] = details["rows"]
    if "columns" in details:
        metadata["dagster/column_schema"] = table_schema(details["columns"])
    if details.get("notes"):
        metadata["notes"] = "\n".join(details["notes"])
    if outcome.stamp.error:
        return metadata | {"error": outcome.stamp.error}
    return metadata | {"recomputed": outcome.was_built}


def _shown(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.4g}")
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return value
    table = pl.DataFrame(value)
    rows = table.with_columns(pl.selectors.float().fill_nan(None).round_sig_figs(3)).to_dicts()
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], table_schema(table.schema))
