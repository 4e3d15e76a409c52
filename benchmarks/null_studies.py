"""How often does each analysis find what is not there? python -m benchmarks.null_studies [--repeats N]

Each synthetic study goes through real clocks. What is tested follows age and batch, and never the gap.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from histo_assets.analyses.across_tissues.gaps import gap_correlations
from histo_assets.analyses.donor_factors.effects import factor_effects
from histo_assets.analyses.expression.gene_correlations import gene_correlations
from histo_assets.analyses.expression.genes import Expression, gene_effects
from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.ischemia.effects import ischemic_effects
from histo_assets.analyses.methylation.comparison import methylation_agreement, paired_gaps
from histo_assets.analyses.pathology.effects import burden_effects, flag_effects
from histo_assets.analyses.sex_differences.effects import sex_differences
from histo_assets.analyses.telomeres.effects import telomere_effects
from histo_assets.analyses.variance.explained import VARIANCE_SCHEMA, variance_explained
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.gaps import age_gaps
from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats.covariates import COVARIATES, LINEAR_AGE
from histo_assets.stats.folds import group_numbers, slide_folds
from histo_assets.stats.regression import slopes

KINDS = ("curved ageing", "batch tied to age", "unequal batches", "repeated donors", "rare flags")
SIZES = (30, 100, 1000)
_TISSUES, _N_FEATURES, _N_VARIABLES = ("A", "B", "C", "D"), 12, 12
_PLANTED_YEARS = 3


@dataclass(frozen=True)
class NullStudy:
    kind: str
    gaps: pl.DataFrame
    """With each slide's `features`, and its donor's number in `donor`."""
    pull: np.ndarray
    """For each donor, what every tested variable follows: a curve of their true age, and their batch."""
    rng: np.random.Generator

    @classmethod
    def drawn(cls, kind: str, n: int, seed: int, *, in_brackets: bool) -> NullStudy:
        rng = np.random.default_rng([seed, n, KINDS.index(kind), in_brackets])
        age = 20 + 50 * rng.beta(2, 1.3, n)
        ageing = 30 + 35 / (1 + np.exp((50 - age) / 2.5)) if kind == "curved ageing" else age
        batch: np.ndarray = (age + rng.normal(0, 12, n) > 52) * (kind == "batch tied to age")
        batch = (
            rng.choice(4, n, p=(0.7, 0.17, 0.09, 0.04)) if kind == "unequal batches" else batch.astype(int)
        )
        of_age = np.exp(-np.square((age - 57) / 6)) * 2 if kind == "curved ageing" else (age - 50) / 25
        donors = pl.DataFrame(
            {
                "donor": np.arange(n),
                "donor_id": [f"d{number:04}" for number in range(n)],
                "age": age // 10 * 10 + 5 if in_brackets else age,
                "age_kind": "bracket_midpoint" if in_brackets else "exact",
                "batch": batch.astype(str),
                "sex": np.where(rng.random(n) < 0.5 + 0.12 * np.tanh(of_age + (batch > 0)), "male", "female"),
                "ischemic_minutes": 600 + 100 * (of_age + (batch > 0) + rng.normal(size=n)),
            }
        )
        gaps = pl.concat(_tissue(donors, ageing, batch, kind, name, rng) for name in _TISSUES)
        return cls(kind, gaps, of_age + (batch > 0), rng)

    def numbers(self, width: int = _N_VARIABLES) -> np.ndarray:
        """Donors x variables."""
        return self.pull[:, None] + self.rng.normal(size=(len(self.pull), width))

    def flags(self) -> np.ndarray:
        values = self.numbers()
        n_cases = 4 if self.kind == "rare flags" else len(values) // 4
        return (values >= np.sort(values, axis=0)[-n_cases]).astype(float)

    def long(self, values: np.ndarray, name: str) -> pl.DataFrame:
        """`donor_id`, `value` and the variable's name."""
        wide = pl.DataFrame(values, orient="row").with_columns(self.gaps["donor_id"].unique().sort())
        return wide.unpivot(index="donor_id", variable_name=name)


def _tissue(
    donors: pl.DataFrame,
    ageing: np.ndarray,
    batch: np.ndarray,
    kind: str,
    name: str,
    rng: np.random.Generator,
) -> pl.DataFrame:
    n = len(donors)
    of = np.repeat(np.arange(n), rng.choice([1, 1, 2, 5], n) if kind == "repeated donors" else 1)
    spread = np.array([1, 1.6, 0.7, 2])[batch] if kind == "unequal batches" else np.ones(n)
    noise = (
        rng.standard_t(4, (n, 1 + _N_FEATURES))
        if kind == "rare flags"
        else rng.normal(size=(n, 1 + _N_FEATURES))
    )
    looks = ageing + 8 * spread * noise[:, 0]
    features = np.outer(looks / 15, rng.normal(size=_N_FEATURES)) + noise[:, 1:]
    features = (features + rng.normal(size=(4, _N_FEATURES))[batch])[of] + rng.normal(
        size=(len(of), _N_FEATURES)
    )
    rows = donors[of].with_columns(
        slide_id=pl.format(name + "{}", pl.int_range(len(of))), tissue=pl.lit(name)
    )
    folds, target = slide_folds(rows, 5, 0), rows.select("age").to_numpy()
    predicted = Learner(ClockSettings(), len(rows)).out_of_fold(features, target, group_numbers(rows), folds)
    gaps = age_gaps(rows.with_columns(fold=folds, predicted_age=predicted[:, 0]))
    return gaps.hstack(rows.select("donor", "sex", "ischemic_minutes", features=pl.Series(features)))


def p_values(study: NullStudy) -> Iterator[tuple[str, pl.Series]]:
    gaps, tissues = study.gaps, study.gaps.partition_by("tissue")
    names = [f"v{number}" for number in range(_N_VARIABLES)]
    factors = study.long(study.flags(), "factor").with_columns(
        label="factor", factor_group=pl.lit("morbidity"), kind=pl.lit("flag"), level=pl.lit(None, pl.String)
    )
    factors = factors.select("donor_id", "factor", "label", "factor_group", "kind", "value", "level")
    by_tissue = [study.long(study.numbers(3), "clock").with_columns(tissue=pl.lit(name)) for name in _TISSUES]
    measured = pl.concat(by_tissue)
    for rows in tissues:
        yield "Pathology", flag_effects(rows, names, study.flags()[rows["donor"]], 2, COVARIATES)["p"]
    yield "Burden", burden_effects(gaps, study.long(study.numbers(), "measure"))["p"]
    yield "Systemic gap", burden_effects(systemic_gaps(gaps), study.long(study.numbers(), "measure"))["p"]
    yield "Donor factors", factor_effects(tissues[0], factors, min_donors=30, permutations=19)["p"]
    yield "Men and women", sex_differences(gaps, 5)["p"]
    yield "Ischemic time", ischemic_effects(gaps, VARIANCE_SCHEMA.to_frame()).filter(measure="gap_adj")["p"]
    yield "Between tissues", gap_correlations(gaps)["p"]
    for lengths in measured.rename({"value": "telomere_z"}).partition_by("clock"):
        yield "Telomeres", telomere_effects(gaps, lengths, 20)["p"]
    yield "Methylation", methylation_agreement(paired_gaps(gaps, measured, 20))["p"]
    expression = Expression(gaps["donor_id"].unique().sort().to_list(), names, study.numbers())
    yield "Genes", gene_effects(tissues[1], expression).filter(target="gap_adj")["p"]
    listed = pl.DataFrame({"gene_set": "all", "gene": [name.upper() for name in names]})
    yield "Curated genes", gene_correlations(tissues[2], expression, listed)["p"]
    explained = variance_explained(
        tissues[3], tissues[3]["features"].to_numpy(), factors.filter(pl.col("factor") < "column_3")
    )
    yield "Variance", explained.filter(factor_group="morbidity")["p"]


def planted(study: NullStudy) -> pl.DataFrame:
    """An effect is added to the gap. Its estimate, and whether it is found, here and by the paper's model."""
    rows, flags = study.gaps.filter(tissue=_TISSUES[0]), study.rng.random((len(study.pull), 12)) < 0.25
    found = []
    for flag in flags[rows["donor"]].T:
        changed = rows.with_columns(pl.col("gap_adj") + _PLANTED_YEARS * flag, flag=flag)
        ours, simple = (
            slopes(changed, "gap_adj", "flag", used) for used in (COVARIATES, [LINEAR_AGE, "sex"])
        )
        found.append((ours["effect"][0], ours["p"][0], simple["p"][0]))
    return pl.DataFrame(found, ["effect", "p", "simple_p"], orient="row").select(
        size=pl.col("effect") / _PLANTED_YEARS,
        power=pl.col("p") < 0.05,
        simple_power=pl.col("simple_p") < 0.05,
    )


def simulate(repeats: int, sizes: tuple[int, ...] = SIZES) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each null test, and one for each planted effect."""
    nulls, effects = [], []
    for kind, n, in_brackets, seed in product(KINDS, sizes, (False, True), range(repeats)):
        study = NullStudy.drawn(kind, n, seed, in_brackets=in_brackets)
        about: dict = {
            "kind": pl.lit(kind),
            "donors": n,
            "ages": pl.lit("brackets" if in_brackets else "exact"),
        }
        nulls += [p.to_frame().with_columns(analysis=pl.lit(name), **about) for name, p in p_values(study)]
        effects.append(planted(study).with_columns(**about))
    return pl.concat(nulls).drop_nulls(), pl.concat(effects)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.null_studies", description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    nulls, effects = simulate(parser.parse_args().repeats)
    percent = ((pl.col("p") < 0.05).mean() * 100).round(1)
    table = nulls.group_by("analysis", maintain_order=True).agg(tests=pl.len(), all=percent)
    for column in ("kind", "donors", "ages"):
        cells = nulls.group_by("analysis", column, maintain_order=True).agg(percent)
        table = table.join(cells.pivot(column, index="analysis"), on="analysis", maintain_order="left")
    options = {"tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True, "tbl_width_chars": -1}
    with pl.Config(tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, **options):  # type: ignore[arg-type]
        print("Percent of null p-values under 0.05:", table, sep="\n")
        worst = nulls.group_by("kind", "donors", "ages").agg(percent, tests=pl.len()).top_k(4, by="p")
        print("The worst kinds of study, over all analyses:", worst, sep="\n")
        means = pl.col("size", "power", "simple_power").mean().round(2)
        print("Planted effects:", effects.group_by("donors", maintain_order=True).agg(means), sep="\n")


if __name__ == "__main__":
    main()
