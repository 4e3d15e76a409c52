"""Methylation clocks: linear ones from coefficient tables, and pyaging's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from histo_assets.analyses.methylation.read import Betas, read_coefficients
from histo_assets.analyses.settings import AnalysisSettings, MethylationClock
from histo_assets.errors import HistoError, import_extra

METHYLATION_AGES_SCHEMA = pl.Schema(
    dict.fromkeys(("sample_id", "donor_id", "tissue", "clock", "unit"), pl.String)
    | {"value": pl.Float64, "missing_share": pl.Float64}
)
MAX_MISSING_SHARE = 0.2
"""With more of its probes missing, a clock gives a sample no value."""

_HORVATH_ADULT_AGE = 20
_PYAGING_UNITS = {
    **dict.fromkeys(("dnamtl", "pcdnamtl"), "kilobases"),
    **dict.fromkeys(("knight", "leecontrol", "leerefinedrobust", "leerobust"), "gestational weeks"),
    **dict.fromkeys(("altumage", "dnamphenoage", "hannum", "horvath2013", "hrsinchphenoage", "lin"), "years"),
    **dict.fromkeys(
        ("mammalian1", "mammalian2", "mammalian3", "pedbe", "skinandblood", "zhangblup", "zhangen"), "years"
    ),
    **dict.fromkeys(("pcgrimage", "pchannum", "pchorvath2013", "pcphenoage", "pcskinandblood"), "years"),
    "dunedinpace": "years per year",
    "mammalianlifespan": "years of species lifespan",
    "replitali": "population doublings",
    "zhangmortality": "risk score",
}


class Predictor(Protocol):
    name: str
    unit: str
    probes: list[str]

    def predict(self, betas: Betas, samples: pl.DataFrame) -> np.ndarray: ...


@dataclass
class LinearClock:
    name: str
    unit: str
    probes: list[str]
    weights: pl.DataFrame
    intercept: float
    transform: str

    @classmethod
    def load(cls, name: str, settings: MethylationClock) -> LinearClock:
        weights, stored = read_coefficients(settings.coefficients)
        intercept = stored if settings.intercept is None else settings.intercept
        if intercept is None:
            raise HistoError(
                f"{settings.coefficients} has no intercept row. Set intercept in "
                f"[analysis.methylation_clocks.{name}]: 0 if the clock has none."
            )
        return cls(name, settings.unit, weights["probe"].to_list(), weights, intercept, settings.transform)

    def predict(self, betas: Betas, samples: pl.DataFrame) -> np.ndarray:
        values = _filled(_columns(betas, self.probes))
        values = np.where(np.isnan(values), self.weights["median"].fill_null(0.5).to_numpy(), values)
        score = self.intercept + values @ self.weights["weight"].to_numpy()
        if self.transform == "linear":
            return score
        # Horvath 2013 predicts a scale that is logarithmic in childhood.
        return (_HORVATH_ADULT_AGE + 1) * np.where(score < 0, np.exp(np.minimum(score, 0)), score + 1) - 1


@dataclass
class PyagingClock:
    name: str
    unit: str
    probes: list[str]

    @classmethod
    def load(cls, name: str) -> PyagingClock:
        pyaging = import_extra("pyaging", "methylation")
        try:
            features = pyaging.pred.load_clock(name, verbose=False).features
        except (NameError, RuntimeError) as error:
            raise HistoError(f"pyaging cannot load the clock {name!r}: {error}") from None
        # Other features are age, sex and, in the mammalian clocks, the species.
        probes = [feature for feature in features if feature.startswith(("cg", "ch.", "rs"))]
        if not probes:
            raise HistoError(f"pyaging's clock {name!r} does not read methylation probes.")
        return cls(name, _PYAGING_UNITS.get(name, "unknown"), probes)

    def predict(self, betas: Betas, samples: pl.DataFrame) -> np.ndarray:
        import anndata

        values = _filled(_columns(betas, self.probes))
        present = ~np.isnan(values[0])
        donor = samples.select("age", female=pl.col("sex") == "female").cast(pl.Float32).to_numpy()
        data = anndata.AnnData(np.hstack([values[:, present], donor]))
        data.var_names = [*np.array(self.probes)[present].tolist(), "age", "female"]
        import_extra("pyaging", "methylation").pred.predict_age(data, self.name, verbose=False)
        return data.obs[self.name].to_numpy()


def load_clocks(settings: AnalysisSettings) -> list[Predictor]:
    names = list(dict.fromkeys(name.lower() for name in settings.pyaging_clocks))
    if clashes := {*names, "histology"} & settings.methylation_clocks.keys():
        raise HistoError(f"Rename [analysis.methylation_clocks.{min(clashes)}]: that name is taken.")
    linear = [LinearClock.load(name, clock) for name, clock in settings.methylation_clocks.items()]
    return [*linear, *map(PyagingClock.load, names)]


def methylation_ages(betas: Betas, samples: pl.DataFrame, clocks: list[Predictor]) -> pl.DataFrame:
    """`samples` has a row for each of `betas.samples`: `sample_id`, `donor_id`, `tissue`, `age`, `sex`."""
    tables = []
    for clock in clocks:
        missing = np.isnan(_columns(betas, clock.probes)).mean(axis=1)
        is_usable = missing <= MAX_MISSING_SHARE
        value = np.where(is_usable, clock.predict(betas, samples) if is_usable.any() else np.nan, np.nan)
        rows = samples.with_columns(
            clock=pl.lit(clock.name), unit=pl.lit(clock.unit), value=value, missing_share=missing
        )
        tables.append(rows.select(*METHYLATION_AGES_SCHEMA).cast(METHYLATION_AGES_SCHEMA).fill_nan(None))
    return pl.concat(tables)


def _columns(betas: Betas, probes: list[str]) -> np.ndarray:
    place = {probe: at for at, probe in enumerate(betas.probes)}
    columns = np.array([place.get(probe, -1) for probe in probes])
    values = betas.values[:, columns]
    values[:, columns < 0] = np.nan
    return values


def _filled(values: np.ndarray) -> np.ndarray:
    """A missing beta takes its probe's mean over the samples, if any has it."""
    with np.errstate(invalid="ignore"):
        means = np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0, dtype=values.dtype)
    return np.where(np.isnan(values), means, values)
