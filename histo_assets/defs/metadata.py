"""A step's facts as Dagster metadata."""

import math
from collections.abc import Mapping
from typing import Any

import dagster as dg

from histo_assets.steps.building import Outcome


def table_schema(columns: Mapping[str, Any]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, str(kind)) for name, kind in columns.items()])


def outcome_metadata(outcome: Outcome) -> dict[str, Any]:
    facts = outcome.stamp.facts
    metadata = {
        name: value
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
    return metadata | {"recomputed": outcome.was_built}


def check_results(outcome: Outcome) -> list[dg.AssetCheckResult]:
    """Only counts are reported, since the offending rows may be protected."""
    offenders = outcome.stamp.facts.get("checks", {})
    return [
        dg.AssetCheckResult(
            asset_key=dg.AssetKey.from_user_string(outcome.step.name),
            check_name=check.name,
            passed=not offenders[check.name],
            severity=dg.AssetCheckSeverity.ERROR if check.is_blocking else dg.AssetCheckSeverity.WARN,
            metadata={"offending_rows": offenders[check.name]},
        )
        for check in outcome.step.checks
        if check.name in offenders
    ]
