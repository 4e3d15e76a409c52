"""What commands print and where they write. Users' text is never read as markup."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from histo_assets.errors import HistoError, first_few

if TYPE_CHECKING:
    import polars as pl

_MAX_FAILURES_SHOWN, _MAX_NAMES_A_CAUSE = 50, 20
_BATCHES = (
    "{tissue}, in {n_batches} batches: MAE {batch_mae_years:.2f} from the batch alone, "
    "{within_batch_mae_years:.2f} within batches, {new_batch_mae_years:.2f} on a batch left out."
)


def check_suffix(out: Path, suffix: str) -> None:
    if out.suffix.lower() != suffix or out.is_dir():
        raise HistoError(f"--out must name a {suffix} file, not {out}.")


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        typer.echo(line, err=err)


def print_table(table: pl.DataFrame, max_rows: int = -1) -> None:
    import polars as pl

    with pl.Config(
        tbl_rows=max_rows,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=200,
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_cell_numeric_alignment="RIGHT",
    ):
        typer.echo(table)


def print_metrics(metrics: pl.DataFrame) -> None:
    import polars as pl

    from histo_assets.age_kinds import age_caveat

    if metrics.is_empty():
        return
    interval = pl.format("{}-{}", pl.col("mae_years_low").round(2), pl.col("mae_years_high").round(2))
    typer.echo("\nAccuracy on held-out donors (errors in years):")
    print_table(
        metrics.select(
            "tissue",
            "verdict",
            pl.col("n_slides").alias("slides"),
            pl.col("mae_years").round(2).alias("MAE"),
            interval.alias("95% CI"),
            pl.col("baseline_mae_years").round(2).alias("guessing the mean"),
            pl.col("r2").round(2).alias("R2"),
            pl.col("permutation_p").round(4).alias("p"),
            pl.col("drift_years").round(2).alias("drift"),
        )
    )
    for row in metrics.rows(named=True):
        if row["verdict"] != "usable":
            typer.echo("The {tissue} clock is {verdict}. {verdict_reason}".format(**row))
        if row["new_batch_mae_years"] is not None:
            typer.echo(_BATCHES.format(**row))
    if caveat := age_caveat("+".join(metrics["age_kind"])):
        typer.echo(caveat)
    if at_edge := metrics.filter("is_alpha_at_grid_edge")["tissue"].to_list():
        typer.echo(f"The penalty is at the edge of its grid for: {', '.join(at_edge)}.")


def print_failures(failures: Mapping[str, object]) -> None:
    print_lines(failure_lines(failures), err=True)


def failure_lines(failures: Mapping[str, object]) -> list[str]:
    """A cause that many share, such as a model that will not load, is said once."""
    by_cause: dict[str, list[str]] = {}
    for name, cause in failures.items():
        by_cause.setdefault(str(cause), []).append(name)
    lines = [f"Failed: {first_few(names, _MAX_NAMES_A_CAUSE)}: {cause}" for cause, names in by_cause.items()]
    more = len(lines) - _MAX_FAILURES_SHOWN
    return lines[:_MAX_FAILURES_SHOWN] + [f"... and {more:,} more causes."] * (more > 0)


def exit_on_failures(failures: Mapping[str, object]) -> None:
    print_failures(failures)
    if failures:
        raise typer.Exit(1)
