"""A table's columns as people read them: headings, rounded numbers, and intervals beside their estimates."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import polars as pl

from histo_assets.figures.document import Table

_HEADINGS = {
    "age": "Age (years)",
    "batch_mae_years": "Batch alone (years)",
    "within_batch_mae_years": "Within batches (years)",
    "new_batch_mae_years": "On a batch left out (years)",
    "covariate_r2": "R² of covariates",
    "with_blood_r2": "R² with blood",
    "covariate_mae_years": "Covariates alone (years)",
    "lower": "From",
    "upper": "To",
    "age_mae_years": "MAE of age (years)",
    "age_r2": "R² of age",
    "auroc": "AUROC",
    "baseline_mae_years": "Guessing the mean (years)",
    "beats_null": "Blood model beats null",
    "difference_years": "Against reference (years)",
    "dominant_z": "Its gap (SD)",
    "dominant_tissue": "Most outlying tissue",
    "effect_log": "Change per year (log)",
    "effect_sd": "Effect (SD)",
    "effect_sd_per_decade": "Effect (SD per decade)",
    "female_share": "Female",
    "gap": "Gap (years)",
    "gap_adj": "Adjusted gap (years)",
    "icc_age": "ICC of age",
    "icc_gap": "ICC of gap",
    "label": "Factor",
    "may_have_seen_gtex": "May have seen GTEx",
    "mae_years": "MAE (years)",
    "n": "Donors",
    "n_down": "Genes down",
    "n_outlying": "Outlying tissues",
    "n_overlap": "Genes in common",
    "n_sampled": "Tissues sampled",
    "n_up": "Genes up",
    "n_usable": "Usable slides",
    "own_clock_mae_years": "Own clock's MAE (years)",
    "p": "p",
    "pearson_r": "r",
    "percent": "Variance explained (%)",
    "permutation_p": "p",
    "predicted_age": "Predicted (years)",
    "q": "q",
    "r": "r",
    "r2": "R²",
    "r2_without_age_removal": "R² of gap, age left in",
    "recalibrated_mae_years": "Recalibrated MAE (years)",
    "within_slide_sd_years": "SD within a slide (years)",
    "years_per_sd": "Years per SD",
    "zero_mae_years": "Guessing zero (years)",
}
_AGES = {"age", "predicted_age", "lower", "upper", "gap", "gap_adj"}
_SHARES = re.compile(r".*_(share|coverage)|validation_error")
_TWO_DECIMALS = re.compile(r"(.*_)?r(2|ho)?|(drift|difference)_years")
_P_VALUES = re.compile(r"(.*_)?[pq]")
_NOTHING = "\N{EN DASH}"


@dataclass(frozen=True)
class Column:
    heading: str
    is_number: bool
    cells: list[tuple[str, str]]
    """Each value, and its interval if it has one."""


def heading(name: str) -> str:
    if name.startswith("plain_"):
        return "Given age alone"
    words = re.sub(r"_years$", " (years)", re.sub(r"^(n|is|has)_|_id$", "", name)).replace("_", " ")
    return _HEADINGS.get(name, words[:1].upper() + words[1:])


def interval_of(name: str, columns: Collection[str]) -> tuple[str, ...]:
    """The columns with the ends of this estimate's interval, or none."""
    candidates = [(f"{name}_low", f"{name}_high"), (f"low_{name}", f"high_{name}")]
    if found := re.fullmatch(r"(?:effect|slope)_(.+)", name):
        candidates.append((f"low_{found[1]}", f"high_{found[1]}"))
    return next((ends for ends in candidates if set(ends) <= set(columns)), ())


def shown_columns(table: Table) -> list[Column]:
    """Columns with nothing in the rows shown are left out."""
    rows = table.rows if table.n_shown is None else table.rows.head(table.n_shown)
    ends = {end for name in rows.columns for end in interval_of(name, rows.columns)}
    names = table.columns or [name for name in rows.columns if name not in ends]
    return [_column(rows, name) for name in names if rows[name].count()]


def _column(rows: pl.DataFrame, name: str) -> Column:
    values = rows[name]
    ends, cells = interval_of(name, rows.columns), []
    decimals = _decimals(values) if values.dtype.is_float() else 0
    for row in rows.select(name, *ends).rows():
        value, *interval = (_text(name, cell, decimals) for cell in row)
        cells.append((value, "{} to {}".format(*interval) if ends and _NOTHING not in interval else ""))
    return Column(heading(name), values.dtype.is_numeric(), cells)


def _decimals(values: pl.Series) -> int:
    """The same down a column, so that its digits line up."""
    largest = max((abs(value) for value in values.drop_nulls() if math.isfinite(value)), default=0)
    if values.name in _AGES and largest >= 4:
        return 1
    if largest >= 20:
        return 0 if largest >= 100 else 1
    return 2 if largest >= 0.2 or _TWO_DECIMALS.fullmatch(values.name) else 3 if largest >= 0.02 else 4


def _text(name: str, value: object, decimals: int) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return _NOTHING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return str(value)
    if _P_VALUES.fullmatch(name):
        return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}" if value else "0"
    if _SHARES.fullmatch(name):
        return f"{value:.0%}"
    return f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_WORDS = {"ischemic_minutes": "ischemic time", "hardy_scale": "Hardy scale"}


def in_words(items: Iterable[object]) -> str:
    *most, last = [_WORDS.get(str(item), str(item)) for item in items]
    return f"{', '.join(most)} and {last}" if most else last
