"""A clock's scores for slides or for a feature file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import as_scores, check_recipe, score_features
from histo_assets.encoders.registry import resolve
from histo_assets.errors import HistoError
from histo_assets.recipe import Device, Precision, Recipe
from histo_assets.sources.features import read_features
from histo_assets.sources.matching import respell
from histo_assets.sources.slide_files import SlideFile, find_slides

_FEATURE_SUFFIXES = (".h5ad", ".parquet", ".pq", ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls")


def score_inputs(
    inputs: Sequence[Path],
    clock: Clock,
    metadata: pl.DataFrame | None = None,
    mpp: float | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> pl.DataFrame:
    """A row for each slide, failed ones too. Inputs are slides, folders of slides, or feature files."""
    tables = [path for path in inputs if path.name.lower().endswith(_FEATURE_SUFFIXES)]
    scores = []
    for features in map(read_features, tables):
        scores.append(
            score_features(clock, features if metadata is None else respell(features, metadata), metadata)
        )
    if others := [path for path in inputs if path not in tables]:
        scores += _score_slides(
            _as_in_table(find_slides(others, mpp), metadata), clock, metadata, device, precision
        )
    return pl.concat(scores)


def _as_in_table(files: list[SlideFile], metadata: pl.DataFrame | None) -> list[SlideFile]:
    """Take each slide's spelling and pixel size from its row."""
    rows = (
        {} if metadata is None else {row[0].lower(): row for row in metadata.select("slide_id", "mpp").rows()}
    )
    found = (rows.get(file.slide_id.lower(), (file.slide_id, None)) for file in files)
    return [
        replace(file, slide_id=name, mpp=mpp or file.mpp)
        for file, (name, mpp) in zip(files, found, strict=True)
    ]


def _score_slides(
    files: list[SlideFile], clock: Clock, metadata: pl.DataFrame | None, device: Device, precision: Precision
) -> list[pl.DataFrame]:
    from histo_assets.api.slides import embed_slides
    from histo_assets.encoders.opening import open_encoder

    if (recipe := clock.card.recipe) is None:
        raise HistoError(
            "This clock was fitted on features made elsewhere, so it cannot score slides. "
            "Give it a feature file with the same columns."
        )
    encoder = open_encoder(resolve(recipe.encoder.name), device, precision)
    check_recipe(clock, Recipe(encoder=encoder.card, tiling=recipe.tiling))
    embedded = embed_slides(files, recipe.tiling, encoder)
    scores = [score_features(clock, embedded.features, metadata)] if embedded.features else []
    failed = [
        {"slide_id": name, "status": e.status.value, "reason": e.reason}
        for name, e in embedded.failures.items()
    ]
    return scores + ([as_scores(pl.DataFrame(failed))] if failed else [])
