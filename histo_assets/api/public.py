"""The promised interface, which `import histo_assets` offers and the commands of the same names call."""

# So that help() works without importing AnnData.
from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

import polars as pl

from histo_assets.api.fitting import Fitted, fit_clocks
from histo_assets.api.inputs import (
    Columns,
    Features,
    PathLike,
    Slides,
    Table,
    as_features,
    as_metadata,
    as_path,
    is_in_memory,
    paths_among,
    slide_inputs,
)
from histo_assets.api.outputs import tile_features_output
from histo_assets.api.scoring import score_feature_set, score_inputs
from histo_assets.clocks import clock as clock_files
from histo_assets.clocks.age_trend import Shape
from histo_assets.clocks.clock import SYNTHETIC_CLOCK, Clock
from histo_assets.clocks.published import fetch_clock, is_published
from histo_assets.clocks.settings import ClockSettings, Covariate, Regressor
from histo_assets.donors.exclusions import Exclusions
from histo_assets.encoders.settings import Embedding
from histo_assets.errors import HistoError, first_few
from histo_assets.recipe import DEFAULT_ENCODER, Device, MaskMethod, Precision, Tiling
from histo_assets.slides.files import find_slides
from histo_assets.stats.ridge import Scaling
from histo_assets.store.features import to_anndata
from histo_assets.tables.metadata import FOR_FITTING

if TYPE_CHECKING:
    from anndata import AnnData

_WIDTHS = Tiling().widths


class SlideWarning(UserWarning):
    """Some slides could not be used, and the result lacks them."""


def tile(
    slides: Slides,
    out: PathLike,
    *,
    mpp: float | None = None,
    widths: Sequence[int] = _WIDTHS,
    mask: MaskMethod = "default",
) -> pl.DataFrame:
    """Find tissue and place tiles. Writes `<slide_id>.overlay.png` and `<slide_id>.tiles.parquet` to `out`.

    Returns each slide's `slide_id`, `status`, `n_tiles` and, if it failed, `reason`.
    """
    from histo_assets.api.slides import tile_slides

    tiling = Tiling.checked({"widths": widths, "mask": mask})
    return tile_slides(find_slides(slide_inputs(slides), mpp), tiling, as_path(out))


def embed(
    slides: Slides,
    *,
    encoder: str = DEFAULT_ENCODER,
    widths: Sequence[int] = _WIDTHS,
    mpp: float | None = None,
    mask: MaskMethod = "default",
    colour: Literal["stored", "srgb"] = "stored",
    max_tiles: int | None = None,
    seed: int = 0,
    tile_features: PathLike | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> AnnData:
    """Turn slide files, or folders of them, into slides x features.

    `mpp` states the slides' own microns per pixel. `max_tiles` embeds only a sample of each slide, chosen by
    `seed`. `tile_features` is a folder for each slide's per-tile features.
    Bad slides give a `SlideWarning` and are listed in `uns["failures"]`. If all are bad, that is an error.
    """
    from histo_assets.api.slides import embed_slides, failure_table
    from histo_assets.encoders.opening import open_encoder
    from histo_assets.encoders.registry import resolve

    tiling = Tiling.checked({"widths": widths, "mask": mask, "colour": colour})
    _check_model_options(device, precision, seed, max_tiles)
    files = find_slides(slide_inputs(slides), mpp)
    folder = None if tile_features is None else as_path(tile_features)
    if folder:
        for file in files:
            tile_features_output(folder, file.slide_id).check([f"{file.slide_id}.h5"])
    model = open_encoder(resolve(encoder), device, precision)
    embedded = embed_slides(files, tiling, model, folder, max_tiles, seed)
    causes = [f"{slide_id}: {error}" for slide_id, error in embedded.failures.items()]
    if embedded.features is None:
        raise HistoError(f"No slide could be embedded. {first_few(causes, 50)}")
    if causes:
        warnings.warn(f"Left out {len(causes):,} slide(s). {first_few(causes)}", SlideWarning, stacklevel=2)
    data = to_anndata(embedded.features)
    data.uns["failures"] = failure_table(embedded.failures).to_pandas().astype("category")
    return data


def fit(
    features: Features,
    metadata: Table,
    *,
    regressor: Regressor = "ridge",
    alpha: float | None = None,
    covariates: Sequence[Covariate] = (),
    scaling: Scaling = "stable",
    folds: int = 5,
    permutations: int = 200,
    seed: int = 0,
    age_trend: Shape = "flexible",
    controls: str | None = None,
    synthetic: bool = False,
    columns: Columns = None,
) -> Fitted:
    """Fit a clock for each tissue, and measure it on held-out donors.

    `metadata` has `slide_id`, `donor_id`, `tissue` and `age`. `alpha` fixes the ridge penalty, which is
    otherwise tuned. `permutations` is the number of refits with shuffled ages. `columns` gives the
    headers of columns that go by other names, as in `{"age": "Age at biopsy", "batch": ["Stain run"]}`.
    With `controls="group=control"`, clocks learn from those slides alone and give gaps for all.
    """
    model: dict = {"regressor": regressor, "alpha": alpha, "covariates": covariates, "scaling": scaling}
    model |= {"controls": controls, "synthetic": synthetic}
    settings = ClockSettings.checked(
        model | {"folds": folds, "permutations": permutations, "seed": seed, "age_trend": age_trend}
    )
    table = as_metadata(metadata, FOR_FITTING, columns)
    # Rare tissues matter only to the analyses of a study, so here they get their clocks.
    exclusions = Exclusions(slides=Exclusions.known_for(table.rows).slides)
    fitted = fit_clocks(as_features(features), table.every_column, settings, exclusions)
    return replace(fitted, notes=fitted.notes + table.unused, _inputs=paths_among(features, metadata))


def load_clock(path: PathLike) -> Clock:
    """Read a `.clock` file, from disk or from `https://`, `s3://` or `hf://OWNER/NAME/FILE`.

    It holds only numbers and text, so loading runs no code from it.
    """
    if is_published(path):
        with TemporaryDirectory() as scratch:
            return fetch_clock(str(path), Path(scratch, "fetched.clock"))
    return clock_files.load_clock(as_path(path))


def score(
    inputs: Slides | Features,
    clock: Clock | PathLike,
    metadata: Table | None = None,
    *,
    mpp: float | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    maps: PathLike | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
) -> pl.DataFrame:
    """Predict the ages of slides, folders of slides, or features. A bad slide gets a row with its `status`.

    `metadata` has `slide_id` and any of `age`, `mpp` and the clock's covariates. `tolerance`, in years,
    embeds tiles only until the sampling error is below it. `maps` is a folder for age maps.
    """
    _check_model_options(device, precision, seed)
    clock = clock if isinstance(clock, Clock) else load_clock(clock)
    if clock.card.is_synthetic:
        warnings.warn(SYNTHETIC_CLOCK, stacklevel=2)
    table = None if metadata is None else as_metadata(metadata, (), columns).rows
    if is_in_memory(inputs):
        if tolerance is not None or maps is not None:
            raise HistoError("Age maps and a tolerance need slides, and these are features.")
        return score_feature_set(as_features(inputs), clock, table)
    paths, folder = slide_inputs(inputs), None if maps is None else as_path(maps)
    return score_inputs(
        paths, clock, table, mpp, device, precision, tolerance=tolerance, seed=seed, maps=folder
    )


def _check_model_options(device: object, precision: object, seed: int, max_tiles: object = None) -> None:
    Embedding.checked({"device": device, "precision": precision, "max_tiles": max_tiles})
    ClockSettings.checked({"seed": seed})
