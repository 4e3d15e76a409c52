"""A clock's scores for slides or for a feature file."""

import warnings
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.api.outputs import MAP_ENDINGS, map_outputs
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.cohort_shift import with_cohort_shift
from histo_assets.clocks.scoring import (
    Expectation,
    check_covariates,
    clock_columns,
    failed_scores,
    metadata_row,
    require_linear,
    score_features,
    slide_recipe,
    with_gaps,
)
from histo_assets.errors import HistoError, first_few
from histo_assets.recipe import Device, Precision
from histo_assets.slides.files import SlideFile, as_in_table, find_slides, one_file_per_id
from histo_assets.store.features import SlideFeatures
from histo_assets.store.folders import search
from histo_assets.tables.feature_folders import feature_files, is_tile_file, pool_files
from histo_assets.tables.feature_sets import read_feature_files
from histo_assets.tables.features import FEATURE_SUFFIXES
from histo_assets.tables.matching import respell
from histo_assets.tables.spelling import SLIDE_SUFFIXES

if TYPE_CHECKING:
    from histo_assets.slides.base import Slide


def score_inputs(
    inputs: Sequence[Path],
    clock: Clock,
    metadata: pl.DataFrame | None = None,
    mpp: float | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    *,
    tolerance: float | None = None,
    seed: int = 0,
    maps: Path | None = None,
) -> pl.DataFrame:
    """A row for each slide, failed ones too. Inputs are slides, feature files, or folders of either.

    With `tolerance`, in years, only a sample of tiles is embedded. `maps` is a folder for age maps.
    """
    tables = [path for path in inputs if path.name.lower().endswith(FEATURE_SUFFIXES)]
    folders = [path for path in inputs if _holds_features(path, clock)]
    if tolerance is not None and not 0 < tolerance < float("inf"):
        raise HistoError("The tolerance must be a number of years above zero.")
    if tolerance or maps:
        if tables:
            raise HistoError(f"Age maps and a tolerance need slides, and {tables[0]} is a feature file.")
        if tolerance and folders:
            raise HistoError(f"A tolerance needs slides, and {folders[0]} has features.")
        require_linear(clock)
    scores = [score_feature_set(feature_set, clock, metadata) for feature_set in _feature_sets(tables, clock)]
    scores += [_score_folders(folders, clock, metadata, mpp, maps)] if folders else []
    if others := [path for path in inputs if path not in tables + folders]:
        files = as_in_table(find_slides(others, mpp), metadata)
        scores += _score_slides(files, clock, metadata, device, precision, tolerance, seed, maps)
    return pl.concat(scores)


def _holds_features(path: Path, clock: Clock) -> bool:
    """A folder with both slides and features counts as what the clock can read, slides first."""
    if is_tile_file(path) or not path.is_dir():
        return is_tile_file(path)
    return not (clock.card.recipe and any(search(path, SLIDE_SUFFIXES))) and bool(feature_files(path))


def _score_folders(
    folders: list[Path], clock: Clock, metadata: pl.DataFrame | None, mpp: float | None, maps: Path | None
) -> pl.DataFrame:
    found = (
        SlideFile(slide_id, path, mpp)
        for folder in folders
        for slide_id, path in feature_files(folder).items()
    )
    files = as_in_table(one_file_per_id(list(found)), metadata)
    features = pool_files({file.slide_id: file.path for file in files}, folders[0])
    scores = score_feature_set(features, clock, metadata)
    if maps:
        _write_feature_maps(
            [file for file in files if file.slide_id not in features.failures],
            clock,
            features,
            metadata,
            maps,
        )
    return pl.concat([scores, *starmap(failed_scores, features.failures.items())])


def _write_feature_maps(
    files: list[SlideFile], clock: Clock, features: SlideFeatures, metadata: pl.DataFrame | None, maps: Path
) -> None:
    from histo_assets.age_maps.from_features import write_feature_maps

    def write(file: SlideFile) -> bool:
        row = metadata_row(file.slide_id, metadata).with_columns(mpp=pl.lit(file.mpp, pl.Float64))
        with map_outputs(maps, file.slide_id).writing() as draft:
            return write_feature_maps(clock, file.path, row, columns, lambda end: draft(file.slide_id + end))

    columns = clock_columns(clock, features)
    if unmapped := [file.slide_id for file in files if not write(file)]:
        warnings.warn(f"No age map, for lack of coordinates: {first_few(unmapped)}", stacklevel=2)


def _feature_sets(tables: list[Path], clock: Clock) -> list[SlideFeatures]:
    """Each file by itself, unless it takes them all to give the clock its columns."""
    each, needed = [read_feature_files([path]) for path in tables], set(clock.card.feature_names)
    is_split = len(each) > 1 and not any(needed <= set(feature_set.names) for feature_set in each)
    return [read_feature_files(tables)] if is_split else each


def score_feature_set(features: SlideFeatures, clock: Clock, metadata: pl.DataFrame | None) -> pl.DataFrame:
    features = features if metadata is None else respell(features, metadata)
    return with_cohort_shift(score_features(clock, features, metadata), clock, features)


def _score_slides(
    files: list[SlideFile],
    clock: Clock,
    metadata: pl.DataFrame | None,
    device: Device,
    precision: Precision,
    tolerance: float | None,
    seed: int,
    maps: Path | None,
) -> list[pl.DataFrame]:
    from histo_assets.api.slides import for_each_slide
    from histo_assets.encoders.tile_features import read_embedding, stack_embeddings
    from histo_assets.external_cohorts.tile_scoring import TiledSlide, encoder_for

    recipe = slide_recipe(clock)
    check_covariates(clock, metadata)
    if maps:
        for file in files:
            map_outputs(maps, file.slide_id).check(file.slide_id + ending for ending in MAP_ENDINGS)
    encoder, embeddings = encoder_for(clock, device, precision), {}

    def score(slide_id: str, slide: Slide) -> pl.DataFrame:
        with TemporaryDirectory() as scratch:
            tiled = TiledSlide(slide, metadata_row(slide_id, metadata), recipe, Path(scratch) / "tiles.h5")
            tiled.embed(encoder, [clock], tolerance, seed)
            if maps:
                with map_outputs(maps, slide_id).writing() as draft:
                    tiled.write_maps(clock, lambda ending: draft(slide_id + ending))
            embeddings[slide_id] = read_embedding(tiled.tile_file)
            return tiled.score(clock)

    scores, failures = for_each_slide(files, score)
    tables = [failed_scores(slide_id, error) for slide_id, error in failures.items()]
    if scores:
        scored = with_gaps(pl.concat(scores.values()), Expectation.of(clock.card))
        tables.insert(0, with_cohort_shift(scored, clock, stack_embeddings(embeddings)))
    return tables
