"""The full demo's pathology, telomeres, methylation and expression, each with a planted effect."""

import gzip

import numpy as np
import polars as pl

from histo_assets.demo import expression
from histo_assets.demo.plan import DemoPlan

TELOMERE_CHANGE_PER_YEAR = -0.01
PLANTED_CATEGORIES = {"Liver": "steatosis", "Lung": "fibrosis", "Muscle - Skeletal": "atrophy"}
_TELOMERES_FILE, _BETAS_FILE, _CLOCK_FILE = (
    "telomeres.csv",
    "methylation_betas.txt.gz",
    "methylation_clock.csv",
)


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    _add_pathology(plan)
    _write_telomeres(plan)
    _write_methylation(plan)
    expression.write_expression(plan)
    files = {
        "telomeres": _TELOMERES_FILE,
        "methylation": _BETAS_FILE,
        "counts": expression.COUNTS_FILE,
        "sample_attributes": expression.SAMPLES_FILE,
    }
    return {
        "inputs": {name: f"inputs/{file}" for name, file in files.items()},
        "analysis": {
            "min_slides": 50,
            "umap": True,
            # Among 80 donors, hardly any would be three standard deviations out.
            "outlier_sd": 1.5,
            "gene_sets": [f"inputs/{expression.GENE_SETS_FILE}"],
            "curated_genes": f"inputs/{expression.CURATED_FILE}",
            "methylation_clocks": {"synthetic": {"coefficients": f"inputs/{_CLOCK_FILE}"}},
        },
    }


def _add_pathology(plan: DemoPlan) -> None:
    """One category a tissue goes with looking older; congestion falls at random."""
    rng, n = plan.rng("pathology"), len(plan.slides)
    is_case = pl.col("apparent_age") - pl.col("age") + rng.normal(0, 3, n) > 3
    found = pl.concat_str(
        pl.when(is_case).then(pl.col("tissue").replace_strict(PLANTED_CATEGORIES)),
        pl.when(pl.Series(rng.random(n) < 0.3)).then(pl.lit("congestion")),
        separator=", ",
        ignore_nulls=True,
    )
    categories = plan.slides.select("slide_id", pathology_categories=found.replace("", "no_abnormalities"))
    path = plan.inputs / "metadata.csv"
    metadata = pl.read_csv(path.read_bytes(), infer_schema=False).drop("pathology_categories", strict=False)
    metadata.join(categories, on="slide_id", how="left", maintain_order="left").write_csv(path)


def _write_telomeres(plan: DemoPlan) -> None:
    noise = plan.rng("telomeres").normal(0, 0.07, len(plan.slides))
    plan.slides.select(
        pl.Series("Sample.ID.for.Public.Release", expression.sample_ids(plan.slides, "T")),
        CollaboratorSampleID="slide_id",
        CollaboratorParticipantID="donor_id",
        TissueSiteDetail="tissue",
        TQImean=(1.6 + TELOMERE_CHANGE_PER_YEAR * pl.col("apparent_age") + noise).round(4),
    ).write_csv(plan.inputs / _TELOMERES_FILE)


def _write_methylation(plan: DemoPlan) -> None:
    """The clock reads 20 of 500 probes, and sees half of each slide's planted gap."""
    rng, slides, slope = plan.rng("methylation"), plan.slides, 0.005
    seen_age = ((slides["age"] + slides["apparent_age"]) / 2).to_numpy()
    probes = [f"cg9{number:07}" for number in range(500)]
    betas = rng.beta(2, 2, (len(probes), len(slides)))
    betas[:20] = np.clip(0.2 + slope * seen_age + rng.normal(0, 0.04, betas[:20].shape), 0, 1)
    table = pl.DataFrame(betas.round(4), schema=expression.sample_ids(slides, "M"), orient="row")
    text = table.insert_column(0, pl.Series("", probes)).write_csv()
    (plan.inputs / _BETAS_FILE).write_bytes(gzip.compress(text.encode(), mtime=0))
    weights = {
        "CpGmarker": ["(Intercept)", *probes[:20]],
        "CoefficientTraining": [-0.2 / slope, *[1 / slope / 20] * 20],
    }
    pl.DataFrame(weights).write_csv(plan.inputs / _CLOCK_FILE)
