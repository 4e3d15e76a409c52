"""Commands that need no study."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer
from typer import Argument, Option

import histo_assets as ha
from histo_assets.cli.output import check_suffix, exit_on_failures, print_lines, print_metrics
from histo_assets.cli.studies import Columns, Encoder
from histo_assets.errors import HistoError

if TYPE_CHECKING:
    from histo_assets.clocks.settings import Regressor

Slides = Annotated[list[Path], Argument(metavar="SLIDE", help="Slide files, or folders of them.")]
Mpp = Annotated[
    float | None, Option(help="The slides' own microns per pixel, if the files lack it or are wrong.")
]
Widths = Annotated[str, Option(help="Views around each tile's centre, in pixels at 0.5 um/px.")]
Mask = Annotated[Literal["default", "paper"], Option(help="How tissue is found.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16"], Option(help="auto: half precision where the hardware has it.")
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto: CUDA if there is a GPU.")]
SamplingSeed = Annotated[int, Option(min=0, help="For the sample of tiles.")]

_DEFAULT_WIDTHS = "224,448,896"


def tile(
    slides: Slides,
    out: Annotated[Path, Option(help="A folder for the overlays and tile tables.")],
    mpp: Mpp = None,
    widths: Widths = _DEFAULT_WIDTHS,
    mask: Mask = "default",
) -> None:
    """Find tissue and place tiles."""
    tiled = ha.tile(slides, out, mpp=mpp, widths=_items(widths), mask=mask)
    counts = tiled.select("slide_id", "n_tiles").drop_nulls().rows()
    print_lines(f"{slide_id}: {count:,} tiles" for slide_id, count in counts)
    typer.echo(f"The overlays and tile tables are in {out}.")
    _exit_on_bad_slides(tiled.drop_nulls("reason"))


def embed(
    slides: Slides,
    out: Annotated[Path, Option(help="The h5ad file to write: slides x features.")],
    encoder: Encoder = "convnext_base",
    widths: Widths = _DEFAULT_WIDTHS,
    mpp: Mpp = None,
    precision: Precision = "auto",
    device: Device = "auto",
    mask: Mask = "default",
    colour: Annotated[
        Literal["stored", "srgb"], Option(help="srgb applies each slide's ICC profile.")
    ] = "stored",
    tile_features: Annotated[Path | None, Option(help="A folder for each slide's per-tile features.")] = None,
    max_tiles: Annotated[
        int | None, Option(min=1, help="Embed only this many tiles of each slide, spread over it at random.")
    ] = None,
    seed: SamplingSeed = 0,
) -> None:
    """Turn slides into features."""
    from histo_assets.api.outputs import features_output
    from histo_assets.store.features import write_anndata

    check_suffix(out, ".h5ad")
    (output := features_output(out, slides)).check_writable([out.name])
    with warnings.catch_warnings(action="ignore", category=ha.SlideWarning):
        features = ha.embed(
            slides,
            encoder=encoder,
            widths=_items(widths),
            mpp=mpp,
            mask=mask,
            colour=colour,
            max_tiles=max_tiles,
            seed=seed,
            tile_features=tile_features,
            device=device,
            precision=precision,
        )
    with output.writing() as draft:
        write_anndata(features, draft(out.name))
    n_slides, n_features = features.shape
    n_tiles, n_dropped = features.obs["n_tiles"].sum(), features.obs["n_dropped_tiles"].sum()
    dropped = f"; {n_dropped:,} corrupt tiles dropped" if n_dropped else ""
    typer.echo(
        f"Wrote {out}: {n_slides:,} slide(s) x {n_features:,} features, from {n_tiles:,} tiles{dropped}."
    )
    _exit_on_bad_slides(features.uns["failures"])


def fit(
    features: Annotated[
        Path,
        Argument(metavar="FEATURES", help="h5ad, Parquet or CSV, or a folder with a file for each slide."),
    ],
    metadata: Annotated[Path, Option(help="A CSV or Excel table of slide_id, donor_id, tissue and age.")],
    out: Annotated[Path, Option(help="A folder for metrics.csv, age_gaps.csv and clocks/.")],
    regressor: Annotated[str, Option(help="ridge, lasso, svr, random_forest, mlp and so on.")] = "ridge",
    alpha: Annotated[float | None, Option(help="A fixed ridge penalty, instead of tuning it.")] = None,
    covariates: Annotated[str, Option(help="Any of sex,cohort,ischemic_minutes, as extra predictors.")] = "",
    scaling: Annotated[
        Literal["stable", "standard"], Option(help="standard: each feature by its SD.")
    ] = "stable",
    folds: Annotated[int, Option(help="For cross-validation. A donor's slides stay together.")] = 5,
    permutations: Annotated[int, Option(help="Refits with shuffled ages, for permutation_p.")] = 200,
    seed: Annotated[int, Option(help="For the folds and the shuffles.")] = 0,
    age_trend: Annotated[
        Literal["flexible", "linear"], Option(help="The trend with age that gap_adj is free of.")
    ] = "flexible",
    column: Columns = None,
    *,
    controls: Annotated[
        str | None,
        Option(metavar="COLUMN=VALUE", help="Learn from these slides alone, and score the others."),
    ] = None,
    synthetic: Annotated[
        bool, Option("--synthetic", help="The data are made up, as the clock will say.")
    ] = False,
) -> None:
    """Fit a clock for each tissue."""
    from histo_assets.api.outputs import FIT_TABLES, fit_outputs
    from histo_assets.clocks.clock import clock_files
    from histo_assets.tables.column_names import names_from_options
    from histo_assets.tables.metadata import read_metadata

    columns = names_from_options(column)
    clocks = clock_files(read_metadata(metadata, names=columns)["tissue"].unique())
    fit_outputs(out, [features, metadata]).check_writable([*FIT_TABLES, *clocks.values()])
    fitted = ha.fit(
        features,
        metadata,
        regressor=cast("Regressor", regressor),
        alpha=alpha,
        covariates=_items(covariates),
        scaling=scaling,
        folds=folds,
        permutations=permutations,
        seed=seed,
        age_trend=age_trend,
        controls=controls,
        synthetic=synthetic,
        columns=columns,
    )
    fitted.write(out)
    print_lines(fitted.notes)
    print_metrics(fitted.metrics)
    typer.echo(f"\nWrote metrics.csv, age_gaps.csv, unused.csv and clocks/ to {out}.")
    exit_on_failures(fitted.failures)


def score(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Slides, feature files, or folders of either.")
    ],
    clock: Annotated[
        str, Option(metavar="FILE", help="A .clock file, or its address: https://, s3:// or hf://.")
    ],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    metadata: Annotated[
        Path | None, Option(help="A table with slide_id, and age, mpp or covariates.")
    ] = None,
    mpp: Mpp = None,
    precision: Precision = "auto",
    device: Device = "auto",
    *,
    tolerance: Annotated[
        float | None, Option(metavar="YEARS", help="Embed tiles only until the sampling error is below this.")
    ] = None,
    seed: SamplingSeed = 0,
    maps: Annotated[
        Path | None, Option(help="A folder for age maps: pictures, and GeoJSON for QuPath.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="A folder for agreement and calibration against the known ages.")
    ] = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Add ages recalibrated on the known ones, cross-validated.")
    ] = False,
    column: Columns = None,
) -> None:
    """Predict ages with a clock."""
    import polars as pl

    from histo_assets.api.cohorts import AGREEMENT_FILES, agreement_outputs, write_agreement
    from histo_assets.api.outputs import table_output
    from histo_assets.cli.scores import print_scores
    from histo_assets.clocks.recalibration import RECALIBRATION_SCHEMA, recalibrated
    from histo_assets.clocks.scoring import SCORES_SCHEMA
    from histo_assets.store.exports import write_csv
    from histo_assets.tables.column_names import names_from_options
    from histo_assets.tables.metadata import load_metadata

    loaded, columns = ha.load_clock(clock), names_from_options(column)
    check_suffix(out, ".csv")
    if recalibrate and not metadata:
        raise HistoError("--recalibrate needs --metadata, with ages.")
    table = load_metadata(metadata, ["age"] if recalibrate else [], columns) if metadata else None
    given, headers = (
        [*inputs, *filter(None, [metadata])],
        [SCORES_SCHEMA, SCORES_SCHEMA | RECALIBRATION_SCHEMA],
    )
    output = table_output(out, headers, given, is_private=bool(table and table.rows["age"].count()))
    output.check_writable([out.name])
    if report:
        agreement_outputs(report, [*given, out]).check_writable(AGREEMENT_FILES)
    scores = ha.score(
        inputs,
        loaded,
        metadata,
        mpp=mpp,
        tolerance=tolerance,
        seed=seed,
        maps=maps,
        device=device,
        precision=precision,
        columns=columns,
    )
    if not scores["predicted_age"].count() and output.remains():
        typer.echo(f"No slide could be scored, so {out} is kept as it was.", err=True)
        _exit_on_bad_slides(scores)
    try:
        scores = recalibrated(scores) if recalibrate else scores
    finally:
        # The scores are kept even if there are too few ages to recalibrate on.
        with output.writing() as draft:
            write_csv(scores, draft(out.name))
    if report:
        write_agreement(scores, loaded.card.tissue, agreement_outputs(report, [*given, out]))
    print_scores(scores, loaded.card, table.rows if table else None)
    print_lines(table.unused if table else [])
    typer.echo(f"Wrote {out}.")
    _exit_on_bad_slides(scores.filter(pl.col("predicted_age").is_null()))


def _items(text: str) -> list[Any]:
    """The function that takes them checks them."""
    return text.replace(",", " ").split()


def _exit_on_bad_slides(table: Any) -> None:
    rows = zip(table["slide_id"], table["status"], table["reason"], strict=True)
    exit_on_failures({slide_id: f"{status}: {reason}" for slide_id, status, reason in rows})
