"""A step's facts as Dagster metadata."""

import math
from typing import Any

import dagster as dg
import polars as pl

from histo_assets.defs.columns import table_schema
from histo_assets.steps.building import Outcome
from histo_assets.steps.step import Step
from histo_assets.steps.workspace import Workspace
from histo_assets.store.artifacts import Stamp

_ACCURACY = ("tissue", "n_slides", "mae_years", "baseline_mae_years", "r2", "permutation_p", "age_kind")


def outcome_metadata(workspace: Workspace, outcome: Outcome) -> dict[str, Any]:
    facts = outcome.stamp.facts
    metadata = {
        name: float(f"{value:.4g}") if isinstance(value, float) else value
        for name, value in facts.items()
        if name not in ("rows", "columns", "checks", "notes")
        and value is not None
        and not (isinstance(value, float) and not math.isfinite(value))
    }
    if "rows" in facts:
        metadata["dagster/partition_row_count" if outcome.key else "dagster/row_count"] = facts["rows"]
    if "columns" in facts:
        metadata["dagster/column_schema"] = table_schema(facts["columns"])
    if facts.get("notes"):
        metadata["notes"] = "\n".join(facts["notes"])
    if outcome.stamp.error:
        return metadata | {"error": outcome.stamp.error}
    if outcome.step.name == "results":
        metadata["accuracy"] = _table(workspace.read_table("clock").select(_ACCURACY))
    return metadata | {"recomputed": outcome.was_built}


def _table(table: pl.DataFrame) -> dg.MetadataValue:
    rows = table.with_columns(pl.selectors.float().fill_nan(None).round_sig_figs(3)).to_dicts()
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], table_schema(table.schema))


def check_results(step: Step, stamp: Stamp) -> list[dg.AssetCheckResult]:
    """Only counts are reported, since the offending rows may be protected."""
    offenders = stamp.facts.get("checks", {})
    return [
        dg.AssetCheckResult(
            asset_key=dg.AssetKey.from_user_string(step.name),
            check_name=check.name,
            passed=not offenders[check.name],
            severity=dg.AssetCheckSeverity.ERROR if check.is_blocking else dg.AssetCheckSeverity.WARN,
            metadata={"offending_rows": offenders[check.name]},
        )
        for check in step.checks
        if check.name in offenders
    ]
