"""Analyses at the size of GTEx, on synthetic data: `python -m benchmarks.analyses PART`."""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from benchmarks.measuring import WORK
from histo_assets.analyses.across_tissues.figures import draw_outliers
from histo_assets.analyses.across_tissues.gaps import outlying_donors
from histo_assets.analyses.expression import signatures
from histo_assets.analyses.expression.enrichment import enrichment
from histo_assets.analyses.expression.gene_correlations import gene_correlations
from histo_assets.analyses.expression.genes import Expression, gene_effects
from histo_assets.analyses.slide_map import maps
from histo_assets.analyses.slide_map.figures import draw_slide_map
from histo_assets.analyses.telomeres.controls import telomere_controls
from histo_assets.analyses.variance.explained import leave_each_out, principal_components
from histo_assets.clocks.settings import ClockSettings

_N_SLIDES, _N_TISSUES, _N_DONORS, _N_FEATURES = 25_713, 40, 980, 3072
_N_SAMPLES, _N_GENES, _N_FACTORS = 17_382, 56_200, 86

_seconds: dict[str, float] = {}


def timed[Result](name: str, run: Callable[..., Result], *arguments: object) -> Result:
    start = time.process_time()
    result = run(*arguments)
    _seconds[name] = _seconds.get(name, 0) + time.process_time() - start
    return result


def synthetic_gaps(rng: np.random.Generator) -> pl.DataFrame:
    tissues = np.arange(_N_SLIDES) % _N_TISSUES
    donors = np.stack([rng.permutation(_N_DONORS) for _ in range(_N_TISSUES)], axis=1).ravel()[:_N_SLIDES]
    columns = {
        "slide_id": np.arange(_N_SLIDES).astype(str),
        "donor_id": donors.astype(str),
        "tissue": [f"Tissue {at:02}" for at in tissues],
        "organ": [f"Organ {at % 29:02}" for at in tissues],
        "age": rng.uniform(20, 70, _N_DONORS)[donors],
        "sex": rng.choice(["female", "male"], _N_DONORS)[donors],
        "gap_adj": 4 * rng.standard_t(6, _N_SLIDES),
        "fold": donors % 5,
    }
    return pl.DataFrame(columns).with_columns(
        age_bio=pl.col("age") + pl.col("gap_adj"), age_kind=pl.lit("exact")
    )


def synthetic_features(gaps: pl.DataFrame, rng: np.random.Generator) -> np.ndarray:
    causes = (
        rng.normal(size=(len(gaps), 64)) + rng.normal(size=(_N_TISSUES + 1, 64))[gaps["tissue"].rank("dense")]
    )
    causes[:, 0] = gaps["age_bio"] / 10
    noise = rng.standard_normal((len(gaps), _N_FEATURES), np.float32)
    return causes.astype(np.float32) @ rng.standard_normal((64, _N_FEATURES), np.float32) + 3 * noise


def time_maps(gaps: pl.DataFrame, rng: np.random.Generator) -> None:
    timed("Compiling UMAP", maps.embed, rng.normal(size=(100, 10)))
    outliers = timed("Outlying donors, with UMAP", partial(outlying_donors, umap=True), gaps)
    draw_outliers(WORK / "outlying_donors.svg", outliers)
    data = timed("Slide map", maps.map_slides, synthetic_features(gaps, rng))
    assert data is not None
    (pc_1, pc_2), (umap_1, umap_2) = data.obsm["X_pca"].T[:2], data.obsm["X_umap"].T
    slides = gaps.with_columns(pc_1=pc_1, pc_2=pc_2, umap_1=umap_1, umap_2=umap_2)
    timed("Its correlations", maps.component_correlations, slides, data.obsm["X_pca"])
    timed("Its figure", draw_slide_map, WORK / "slide_map.svg", slides)


def time_expression(gaps: pl.DataFrame, rng: np.random.Generator) -> None:
    genes, levels = [f"G{at}" for at in range(_N_GENES)], rng.normal(1, 3.5, _N_GENES).astype(np.float32)
    slopes = np.where(rng.random(_N_GENES) < 0.1, rng.normal(0, 0.01, _N_GENES), 0).astype(np.float32)
    members = [
        ("sets", f"S{at}", genes[gene]) for at in range(100) for gene in rng.permutation(_N_GENES)[:200]
    ]
    sets = pl.DataFrame(members, schema=["library", "gene_set", "gene"], orient="row")
    for tissue in gaps.partition_by("tissue"):
        rows = tissue.head(-(-_N_SAMPLES // _N_TISSUES))
        logs = levels + 0.4 * rng.standard_normal((len(rows), _N_GENES), np.float32)
        counts = np.exp(logs + np.outer(rows["age_bio"].cast(pl.Float32) - 45, slopes)).round()
        expression = timed(
            "Library sizes and logs", Expression.from_counts, counts, rows["donor_id"].to_list(), genes
        )
        timed("Enrichment", enrichment, timed("Gene effects", gene_effects, rows, expression), sets)
        timed("Signatures", signatures.signature_effects, rows, expression, sets)
        timed("Age comparison", signatures.biological_against_calendar, rows, expression, sets)
        timed("1,000 curated genes", gene_correlations, rows, expression, sets.head(1000))
        lengths = tissue.with_columns(telomere_z=rng.normal(size=len(tissue)))
        features = synthetic_features(tissue, rng)
        timed("Telomere controls", telomere_controls, tissue, features, lengths, ClockSettings())


def time_variance(gaps: pl.DataFrame, rng: np.random.Generator) -> None:
    from statsmodels.api import OLS

    for rows in gaps.partition_by("tissue"):
        scores, shares = timed("Principal components", principal_components, synthetic_features(rows, rng))
        blocks = list(1.0 * (rng.random((_N_FACTORS, len(rows), 1)) < 0.2))
        timed("Leaving each factor out", leave_each_out, scores, shares, blocks)

    def refit_without(at: int) -> list[float]:
        design = np.column_stack([np.ones(len(scores)), *blocks[:at], *blocks[at + 1 :]])
        return [OLS(score, design).fit().rsquared_adj for score in scores.T]

    for at in range(_N_FACTORS):
        timed("The same for one tissue of the 40, by statsmodels", refit_without, at)


def main() -> None:
    parts = {"maps": time_maps, "expression": time_expression, "variance": time_variance}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.analyses", description=__doc__)
    parser.add_argument("part", choices=parts)
    rng = np.random.default_rng(0)
    WORK.mkdir(exist_ok=True)
    parts[parser.parse_args().part](synthetic_gaps(rng), rng)
    print("| Work | CPU seconds |\n|---|---|")
    for name, seconds in _seconds.items():
        print(f"| {name} | {seconds:.1f} |")
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
