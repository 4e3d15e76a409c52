"""A table of gaps or of scores, beside the rows of a user's table of slides or of donors."""

from dataclasses import replace

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import COVARIATE_SCHEMA
from histo_assets.clocks.age_trend import expected_predictions
from histo_assets.errors import HistoError, first_few
from histo_assets.tables.column_names import ColumnNames, naming_advice
from histo_assets.tables.donor_values import with_donors_values
from histo_assets.tables.handling import joined_batches
from histo_assets.tables.metadata import HEADER_KEYS, Metadata, metadata_in_table
from histo_assets.tables.spelling import header_key, unify_ids
from histo_assets.tables.table import Table

_TEXT = (
    "slide_id donor_id tissue age_kind batch verdict status clock clock_tissue clock_version clock_verdict"
)
_NUMBERS = "age predicted_age gap_adj expected_age fold"
GAP_KEYS = frozenset(map(header_key, f"{_TEXT} {_NUMBERS}".split()))
_ROW = "row "
"""Starts the made-up slide ids of a table of donors."""


def gaps_in_table(table: Table) -> pl.DataFrame:
    found = {name: table.find([header_key(name)]) for name in f"{_TEXT} {_NUMBERS}".split()}
    if found["slide_id"] is None or (found["gap_adj"] is None and found["predicted_age"] is None):
        raise table.missing_columns(
            ["slide_id", "predicted_age or gap_adj"], "Give an age_gaps.csv, or scores."
        )
    columns = {}
    for name, column in found.items():
        if name in _NUMBERS.split():
            columns[name] = pl.lit(None if column is None else table.numbers(column), pl.Float64).fill_nan(
                None
            )
        else:
            # Without the apostrophe that keeps a spreadsheet from running it.
            text = None if column is None else table.text(column).str.replace(r"^'([=+\-@])", "$1")
            columns[name] = pl.lit(text, pl.String)
    gaps = pl.select(column.alias(name) for name, column in columns.items()).filter(
        pl.coalesce("gap_adj", "predicted_age").is_not_null()
    )
    if gaps.is_empty():
        raise HistoError(f"{table.path}: no slide has a gap or a predicted age.")
    if repeated := gaps.filter(pl.struct("slide_id", "clock", "clock_tissue").is_duplicated())[
        "slide_id"
    ].to_list():
        raise HistoError(
            f"{table.path} has several rows for {first_few(sorted(set(repeated)))}. Keep one for each slide."
        )
    return gaps


def variables_in_table(table: Table, names: ColumnNames) -> Metadata:
    """Of slides, or else of donors."""
    has_slides = "slide_id" in names or table.find(HEADER_KEYS["slide_id"] + HEADER_KEYS["path"]) is not None
    if not has_slides and ("donor_id" in names or table.find(HEADER_KEYS["donor_id"]) is not None):
        ids = _ROW + table.rows.cast(pl.String)
        table = replace(table, headers=[*table.headers, "slide_id"], columns=[*table.columns, ids])
    return metadata_in_table(table, (), names)


def joined(gaps: pl.DataFrame, metadata: Metadata) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The gaps that have a row, with covariates; the user's own columns, row for row; and notes."""
    listed = with_donors_values(metadata.rows)
    places = _places(gaps, listed)
    rowless = gaps["slide_id"].filter(places.is_null()).unique(maintain_order=True).to_list()
    if not places.count():
        raise HistoError(
            f"No row of the metadata matches a slide with a gap, such as {first_few(rowless, 3)}."
        )
    gaps, theirs = gaps.filter(places.is_not_null()), listed[places.drop_nulls()]
    rows = gaps.with_columns(
        *(pl.coalesce(name, theirs[name]) for name in ("donor_id", "tissue", "age", "age_kind")),
        *theirs.select(*COVARIATE_SCHEMA, "visit").rename({"batch": "their_batch"}),
        place=places.drop_nulls(),
        verdict=pl.coalesce("verdict", "clock_verdict"),
    )
    if not rows["age"].count():
        raise HistoError(
            f"Neither the gaps nor the metadata have ages. Add a column age. {naming_advice('age')}"
        )
    notes = [f"Slides without a row: {len(rowless):,} ({first_few(rowless)})"] * bool(rowless)
    notes += [f"Slides without an age: {n:,}" for n in [rows["age"].null_count()] if n]
    if not rows["donor_id"].count():
        notes.append(
            "There is no donor_id, so each slide counts as a donor. If donors repeat, add that column."
        )
    if cautions := sorted(set(rows["status"].drop_nulls()) - {"ok"}):
        notes.append(
            f"Slides whose status is {', '.join(cautions)} are included. To leave one out, delete its row."
        )
    rows = _by_clock(rows.drop_nulls("age")).with_columns(
        joined_batches("batch", "their_batch", "clock_version"),
        pl.col("donor_id").fill_null("slide " + pl.col("slide_id")),
        pl.col("age_kind").fill_null("exact"),
    )
    rows = pl.concat(map(_free_of_age, rows.partition_by("tissue")))
    return rows, metadata.user_columns[rows["place"]].drop("slide_id"), [*metadata.notes, *notes]


def _places(gaps: pl.DataFrame, listed: pl.DataFrame) -> pl.Series:
    """Of each gap's row among the listed ones."""
    if listed["slide_id"].str.starts_with(_ROW).all():
        if not gaps["donor_id"].count():
            raise HistoError(
                f"The gaps name no donors, so the metadata needs slide_id. {naming_advice('slide_id')}"
            )
        donors = unify_ids(pl.concat([gaps["donor_id"], listed["donor_id"]]))
        ours, theirs = donors[: len(gaps)], donors[len(gaps) :]
        if listed["tissue"].count() and theirs.drop_nulls().is_duplicated().any():
            ours, theirs = (
                ids + "\n" + rows["tissue"].str.to_lowercase()
                for ids, rows in ((ours, gaps), (theirs, listed))
            )
        if (is_repeated := theirs.is_duplicated() & theirs.is_not_null()).any():
            raise HistoError(
                "The metadata has several rows for donor "
                f"{listed['donor_id'].filter(is_repeated)[0]!r}, so it needs "
                f"slide_id. {naming_advice('slide_id')}"
            )
    else:
        ours, theirs = (rows["slide_id"].str.to_lowercase() for rows in (gaps, listed))
    return ours.replace_strict(
        theirs.drop_nulls(), theirs.is_not_null().arg_true(), default=None, return_dtype=pl.Int64
    )


def _by_clock(rows: pl.DataFrame) -> pl.DataFrame:
    """Scores of different clocks or tissues are never pooled."""
    tissue, clock = pl.coalesce("tissue", "clock_tissue", pl.lit("all")), pl.coalesce("clock", "clock_tissue")
    has_several = clock.n_unique().over(tissue) > 1
    return rows.with_columns(
        tissue=pl.when(has_several).then(pl.format("{} ({} clock)", tissue, clock)).otherwise(tissue)
    )


def _free_of_age(rows: pl.DataFrame) -> pl.DataFrame:
    """Out-of-fold gaps are. Scores follow age in a new cohort otherwise than in the clock's own."""
    if rows["fold"].count() and not rows["gap_adj"].has_nulls():
        return rows.with_columns(
            pl.col("expected_age").fill_null(pl.col("predicted_age") - pl.col("gap_adj")).fill_null(0)
        )
    age = rows["age"].to_numpy()
    values = rows["predicted_age" if rows["gap_adj"].has_nulls() else "gap_adj"].to_numpy()
    gap = pl.Series(
        values - expected_predictions(age, np.nan_to_num(values), age, "flexible"), nan_to_null=True
    )
    return rows.with_columns(
        gap_adj=gap, expected_age=(pl.col("predicted_age") - gap).fill_null(0)
    ).drop_nulls("gap_adj")
