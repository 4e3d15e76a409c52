"""Commands for blood models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histo_assets.cli.options import SingleOptions
from histo_assets.cli.output import check_suffix, exit_on_failures, print_lines, print_table
from histo_assets.errors import HistoError, first_few

app = typer.Typer(help="Estimate tissue age gaps from blood.", no_args_is_help=True)

Models = Annotated[Path, Option(help="A folder of .blood files, such as a study's results/blood/models.")]
Coverage = Annotated[float, Option(help="The least share of a model's genes that the counts must have.")]

_FAR_FROM_TRAINING = 2
_TABLES = [f"disease_{name}.csv" for name in ("samples", "gaps", "series", "effects")]
_FIGURES = ["heatmap.svg", "volcano.svg"]


@app.command(cls=SingleOptions)
def score(
    counts: Annotated[Path, Argument(help="Raw gene counts of whole blood: GCT, CSV, TSV or h5ad.")],
    models: Models,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    metadata: Annotated[Path | None, Option(help="A table of sample_id and age.")] = None,
    age: Annotated[float | None, Option(help="The age in years, if the samples are of one person.")] = None,
    min_gene_coverage: Coverage = 0.8,
) -> None:
    """Predict each tissue's age gap from blood."""
    import polars as pl

    from histo_assets.age_kinds import age_caveat
    from histo_assets.api.outputs import table_output
    from histo_assets.blood.case_control import read_sample_ages
    from histo_assets.blood.cohorts import null_notes, score_file
    from histo_assets.blood.model import load_models
    from histo_assets.blood.scoring import OK, SCORES_SCHEMA
    from histo_assets.blood.settings import DiseaseSettings
    from histo_assets.store.exports import write_csv
    from histo_assets.tables.ages import MAX_AGE

    if age is not None and (metadata or not 0 <= age <= MAX_AGE):
        raise HistoError(f"--age takes years from 0 to {MAX_AGE}, and cannot go with --metadata.")
    settings = DiseaseSettings.checked({"min_gene_coverage": min_gene_coverage})
    loaded = load_models(models)
    check_suffix(out, ".csv")
    output = table_output(out, [SCORES_SCHEMA], [counts, *filter(None, [metadata])], is_private=True)
    output.check_writable([out.name])
    ages = read_sample_ages(metadata) if metadata else {}
    scores = score_file(counts, loaded, ages if age is None else age, settings.min_gene_coverage)
    with output.writing() as draft:
        write_csv(scores, draft(out.name))

    def samples(condition: pl.Expr) -> list[str]:
        return scores.filter(condition)["sample_id"].unique(maintain_order=True).to_list()

    print_table(scores.select("sample_id", "tissue", pl.col("blood_gap").round(1), "beats_null"), max_rows=40)
    typer.echo(
        f"Gene coverage: at least {scores['gene_coverage'].to_numpy().min():.1%} of each model's genes."
    )
    print_lines(null_notes(scores, "tissue"))
    if ageless := samples(~pl.col("is_age_adjusted")):
        typer.echo(f"Age is not removed, so the gap may partly reflect age itself, for: {first_few(ageless)}")
    if far := samples((pl.col("expression_distance") > _FAR_FROM_TRAINING) & (pl.col("status") == OK)):
        typer.echo(f"Unlike the training blood, so compare only with samples made alike: {first_few(far)}")
    if caveat := age_caveat("+".join(scores["age_kind"].unique())):
        typer.echo(f"In these models' training: {caveat}")
    typer.echo(f"Wrote {out}.")
    exit_on_failures(dict.fromkeys(samples(pl.col("status") != OK), "too few reads, or not raw counts"))


@app.command(cls=SingleOptions)
def validate(
    counts: Annotated[Path, Argument(help="Raw gene counts with --samples; without, an ARCHS4 file.")],
    models: Models,
    out: Annotated[Path, Option(help="A folder for the tables and figures.")],
    samples: Annotated[
        Path | None, Option(help="A table of sample_id and disease; optionally series, age and subject_id.")
    ] = None,
    labels: Annotated[Path | None, Option(help="An edited copy of `histo blood labels`, for ARCHS4.")] = None,
    threshold_years: Annotated[float, Option(help="A gap above this is a positive call.")] = 1.0,
    min_gene_coverage: Coverage = 0.8,
) -> None:
    """Compare organ gaps between people with a disease and controls."""
    import polars as pl

    from histo_assets.api.outputs import tables_and_figures
    from histo_assets.blood import disease
    from histo_assets.blood.cohorts import (
        MANIFEST_SCHEMA,
        control_notes,
        disease_gaps,
        disease_manifest,
        null_notes,
    )
    from histo_assets.blood.disease_figures import draw_heatmap, draw_volcano
    from histo_assets.blood.model import load_models
    from histo_assets.blood.settings import BloodSettings
    from histo_assets.store.exports import write_csv

    files = (
        {"case_control_counts": counts, "case_control_samples": samples} if samples else {"archs4": counts}
    )
    options = {"threshold_years": threshold_years, "min_gene_coverage": min_gene_coverage}
    settings = BloodSettings.checked({**files, **options, "archs4_labels": labels})
    loaded = load_models(models)
    schemas = (MANIFEST_SCHEMA, disease.GAPS_SCHEMA, disease.SERIES_SCHEMA, disease.EFFECTS_SCHEMA)
    given = [counts, *filter(None, [samples, labels])]
    outputs = tables_and_figures(out, "disease", dict(zip(_TABLES, schemas, strict=True)), _FIGURES, given)
    outputs.check_writable([*_TABLES, *_FIGURES])
    manifest, notes = disease_manifest(settings)
    print_lines(notes)
    try:
        gaps, notes = disease_gaps(manifest, loaded, settings)
        print_lines(notes)
        if (effects := disease.disease_effects(gaps, threshold_years)).is_empty():
            raise HistoError("No sample with a disease could be scored.")
    except HistoError as error:
        if _TABLES[-1] in outputs.own_files():
            raise HistoError(f"{error} The earlier results in {out} are kept.") from None
        with outputs.writing() as draft:
            write_csv(manifest, draft(_TABLES[0]))
        raise HistoError(f"{error} See {out / _TABLES[0]}.") from None
    with outputs.writing() as draft:
        tables = (manifest, gaps, disease.series_effects(gaps, threshold_years), effects)
        for name, table in zip(_TABLES, tables, strict=True):
            write_csv(table, draft(name))
        for name, draw in zip(_FIGURES, (draw_heatmap, draw_volcano), strict=True):
            draw(effects, draft(name))
    numbers = pl.col("effect_years", "q", "auroc", "ppv", "prevalence").round_sig_figs(2)
    print_table(effects.sort("p", nulls_last=True).select("disease", "organ", numbers, "beats_null").head(20))
    print_lines(control_notes(effects) + null_notes(effects, "organ"))
    typer.echo(f"Wrote four tables, heatmap.svg and volcano.svg to {out}.")


@app.command("labels")
def print_labels() -> None:
    """Print the model-labelled rules that choose and label ARCHS4 samples, to save and edit."""
    from histo_assets.blood.archs4_labels import DEFAULT_LABELS

    typer.echo(DEFAULT_LABELS.read_text(encoding="utf-8"), nl=False)
