"""What a clock, a blood model, a feature file or a slide is."""

import math
from pathlib import Path
from typing import Any

from histo_assets.api.inputs import PathLike, as_path
from histo_assets.api.public import load_clock
from histo_assets.blood.model import SUFFIX as BLOOD_SUFFIX
from histo_assets.blood.model import load_model
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.published import is_published
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.encoders.catalogue import BUILT_IN
from histo_assets.errors import HistoError
from histo_assets.recipe import Recipe
from histo_assets.tables.features import FEATURE_SUFFIXES, read_features
from histo_assets.tables.tile_files import FILE_SUFFIXES

_CLOCK_METRICS = (
    "n_donors n_slides mae_years baseline_mae_years r2 pearson_r permutation_p drift_years n_batches "
    "batch_mae_years within_batch_mae_years new_batch_mae_years"
)
_BLOOD_METRICS = "n_donors mae_years zero_mae_years r2 permutation_p"


def inspect(file: PathLike) -> dict[str, Any]:
    """Describe a clock, a blood model, a file or folder of features, or a slide. `kind` says which it is."""
    if is_published(file):
        return _clock(load_clock(file))
    if not (path := as_path(file)).exists():
        raise HistoError(f"{path} does not exist.")
    name = path.name.lower()
    if name.endswith(CLOCK_SUFFIX):
        return _clock(load_clock(path))
    if name.endswith(BLOOD_SUFFIX):
        return _blood_model(path)
    return (
        _features(path) if path.is_dir() or name.endswith(FEATURE_SUFFIXES + FILE_SUFFIXES) else _slide(path)
    )


def _clock(clock: Clock) -> dict[str, Any]:
    card, settings = clock.card, clock.card.settings
    return {
        "kind": "clock",
        "tissue": card.tissue,
        "version": clock.version,
        "synthetic": card.is_synthetic,
        "verdict": card.verdict,
        "verdict_reason": card.verdict_reason,
        **_chosen(card.metrics, _CLOCK_METRICS),
        "age_range_years": card.trend and [card.trend.ages[0], card.trend.ages[-1]],
        "age_kind": card.age_kind,
        "regressor": settings.regressor,
        "covariates": list(card.covariate_levels),
        "controls": settings.controls,
        "n_features": len(card.feature_names),
        "max_tiles": card.max_tiles,
        "scores_slides": bool(card.recipe and not card.recipe.encoder.is_slide_encoder),
        **_origin(card.recipe, card.feature_source),
    }


def _blood_model(path: Path) -> dict[str, Any]:
    card = load_model(path).card
    about = {
        "kind": "blood model",
        "tissue": card.tissue,
        "beats_null": card.beats_null,
        "n_genes": len(card.genes),
    }
    return (
        about
        | _chosen(card.metrics, _BLOOD_METRICS)
        | {"age_kind": card.age_kind, "removes_age": card.settings.remove_age}
    )


def _features(path: Path) -> dict[str, Any]:
    features = read_features(path)
    return {
        "kind": "features",
        "n_slides": len(features.obs),
        "n_features": len(features.names),
        "n_tiles": features.obs["n_tiles"].sum() if "n_tiles" in features.obs.columns else None,
        "first_slides": features.slide_ids[:3],
        "synthetic": features.is_synthetic or None,
        **_origin(features.recipe, features.source),
        "notes": list(features.notes),
    }


def _slide(path: Path) -> dict[str, Any]:
    from histo_assets.slides.opening import open_unchecked

    with open_unchecked(path) as slide:
        return {
            "kind": "slide",
            "width_px": slide.levels[0].width,
            "height_px": slide.levels[0].height,
            "mpp": slide.mpp,
            "levels": [f"{level.width} x {level.height}" for level in slide.levels],
            "scanner": slide.scanner,
            "has_colour_profile": bool(slide.icc_profile),
            "synthetic": slide.is_synthetic,
        }


def _origin(recipe: Recipe | None, source: str | None) -> dict[str, Any]:
    name = recipe.encoder.name if recipe else source
    spec = BUILT_IN.get((name or "").lower())
    return {
        "encoder": name,
        "encoder_licence": spec and spec.licence,
        "recipe": recipe and recipe.model_dump(mode="json"),
    }


def _chosen(metrics: dict[str, Any], names: str) -> dict[str, Any]:
    """JSON has no NaN."""
    found = {name: metrics.get(name) for name in names.split()}
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in found.items()
    }
