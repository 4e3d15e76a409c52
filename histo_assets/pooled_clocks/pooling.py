"""Clocks that several tissues share: one for each organ, and one for all."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from histo_assets.clocks.fitting import TissueFit, fit_tissue
from histo_assets.clocks.settings import ClockSettings, Covariate
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.spelling import organ_of

ORGAN_PREFIX, PAN_TISSUE = "organ:", "pan-tissue"


@dataclass(frozen=True)
class Pool:
    name: str
    tissues: tuple[str, ...]
    covariates: tuple[Covariate, ...] = ()


def organ_pools(tissues: Iterable[str]) -> list[Pool]:
    members: dict[str, list[str]] = {}
    for tissue in sorted(tissues):
        members.setdefault(organ_of(tissue), []).append(tissue)
    return [Pool(ORGAN_PREFIX + organ, tuple(parts)) for organ, parts in members.items()]


def pan_tissue_pools(tissues: Iterable[str]) -> list[Pool]:
    """From the image alone, and told the tissue."""
    every = tuple(sorted(tissues))
    return [Pool(PAN_TISSUE, every), Pool(f"{PAN_TISSUE}+tissue", every, ("tissue",))] if every else []


def fit_pool(features: SlideFeatures, pool: Pool, settings: ClockSettings) -> TissueFit:
    """`features.obs` has the cohort's columns. Donors keep the folds that they have in every tissue."""
    rows = features.obs.filter(pl.col("tissue").is_in(pool.tissues)).sort("slide_id")
    return fit_tissue(features, rows, settings.model_copy(update={"covariates": pool.covariates}), pool.name)
