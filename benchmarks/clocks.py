"""Clocks at the size of GTEx, on synthetic features, against scikit-learn."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measuring import Row, seconds
from histo_assets.api.fitting import fit_clocks
from histo_assets.clocks.settings import ClockSettings
from histo_assets.donors.exclusions import Exclusions
from histo_assets.stats.ridge import ALPHAS
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.metadata import METADATA_SCHEMA

_N_SLIDES, _N_TISSUES, _N_DONORS, _N_FEATURES = 25_713, 40, 980, 1536
_TISSUES_FOR_REFERENCE = 2


def synthetic_cohort() -> tuple[SlideFeatures, pl.DataFrame]:
    rng = np.random.default_rng(0)
    tissues = np.arange(_N_SLIDES) % _N_TISSUES
    donors = np.stack([rng.permutation(_N_DONORS) for _ in range(_N_TISSUES)], axis=1).ravel()[:_N_SLIDES]
    age = rng.uniform(20, 70, _N_DONORS)[donors]
    causes = np.column_stack([(age + rng.normal(0, 7, _N_SLIDES)) / 30, rng.normal(size=(_N_SLIDES, 63))])
    values = causes @ rng.normal(size=(64, _N_FEATURES)) + rng.normal(0, 3, (_N_SLIDES, _N_FEATURES))
    columns = {"slide_id": [f"{i:05}" for i in range(_N_SLIDES)], "donor_id": donors.astype(str), "age": age}
    rows = pl.DataFrame(columns | {"tissue": tissues.astype(str), "age_kind": "exact"})
    features = SlideFeatures(
        rows.select("slide_id"), values.astype(np.float32), [f"f{i}" for i in range(_N_FEATURES)]
    )
    return features, rows.match_to_schema(METADATA_SCHEMA, missing_columns="insert")


def clocks(_repeats: int) -> Iterator[Row]:
    features, metadata = synthetic_cohort()
    ours = seconds(lambda: fit_clocks(features, metadata, ClockSettings(permutations=200), Exclusions()))

    some = metadata.filter(pl.col("tissue").cast(int) < _TISSUES_FOR_REFERENCE)
    plain = fit_clocks(features, some, ClockSettings(scaling="standard", permutations=0), Exclusions())
    theirs = difference = 0.0
    for rows in plain.age_gaps.partition_by("tissue"):
        problem = features.take(rows["slide_id"].to_list()).values.astype(float), rows["age"].to_numpy()
        folds, start = PredefinedSplit(rows["fold"].to_numpy()), time.perf_counter()
        cross_val_predict(make_pipeline(StandardScaler(), RidgeCV(ALPHAS, cv=5)), *problem, cv=folds)
        theirs += (time.perf_counter() - start) * _N_TISSUES / _TISSUES_FOR_REFERENCE
        same = cross_val_predict(make_pipeline(StandardScaler(), RidgeCV(ALPHAS)), *problem, cv=folds)
        difference = max(difference, np.abs(same - rows["predicted_age"].to_numpy()).max())
    yield Row(
        f"{_N_TISSUES} clocks, {_N_SLIDES:,} x {_N_FEATURES:,}, 200 permutations",
        f"{ours:.1f} s",
        f"{theirs:,.0f} s (RidgeCV(cv=5), no permutations, scaled from {_TISSUES_FOR_REFERENCE} tissues)",
        f"{theirs / ours:.0f}x; at equal settings predictions differ by {difference:.0e} years",
    )
