"""Steps on the features and gaps themselves: variance, maps, outliers and correlation between tissues."""

from functools import partial

import polars as pl

from histo_assets.analyses import across_tissues, maps
from histo_assets.analyses.association import with_q_within
from histo_assets.analyses.ischemia import ISCHEMIA_SCHEMA, ischemic_effects
from histo_assets.analyses.variance import VARIANCE_SCHEMA, variance_explained
from histo_assets.errors import HistoError
from histo_assets.reports import controls
from histo_assets.reports import structure as figures
from histo_assets.steps.analyses.frame import GROUP, Analysis, plain, result_step
from histo_assets.steps.analyses.inputs import count_large_tissues, has_ischemic_time
from histo_assets.steps.slide_features import clock_features, read_slide_features
from histo_assets.steps.step import Step, Work
from histo_assets.store.exports import write_csv
from histo_assets.store.features import write_anndata
from histo_assets.study import Study

_VARIANCE = "variance_explained_by_tissue"
_MAP_SCHEMA = pl.Schema(
    dict.fromkeys(("slide_id", "tissue"), pl.String)
    | dict.fromkeys(("pc_1", "pc_2", "umap_1", "umap_2"), pl.Float32)
)


def structure_steps(study: Study) -> list[Step]:
    settings = study.analysis
    steps = Analysis(
        "variance_explained",
        "The percentage of the variance in a tissue's features that only each donor factor explains.",
        VARIANCE_SCHEMA,
        test=_variance,
        draw=plain(figures.draw_variance),
        deps=(clock_features(study), *(["donor_factors"] if study.inputs.dbgap_phenotypes else [])),
        version=2,
    ).steps(study)
    if has_ischemic_time(study):
        steps += Analysis(
            "ischemic_effects",
            "Years of age, and of age gap, for each hour between death and fixation.",
            ISCHEMIA_SCHEMA,
            test=lambda work, gaps: ischemic_effects(
                gaps, work.read_table(_VARIANCE), settings.min_donors, settings.adjust_for
            ),
            draw=plain(controls.draw_ischemia),
            deps=(_VARIANCE,),
            settings=("min_donors",),
            adjust=partial(with_q_within, "measure"),
        ).steps(study)
    steps.append(
        result_step(
            study,
            "outlying_donors",
            "Donors with a tissue that looks far older than their age.",
            across_tissues.OUTLIERS_SCHEMA,
            lambda _, gaps: across_tissues.outlying_donors(
                gaps, settings.outlier_sd, both_ways=settings.outliers_both_ways, umap=settings.umap
            ),
            plain(figures.draw_outliers),
            settings=("outlier_sd", "outliers_both_ways", "umap"),
            if_empty="No donor has an outlying tissue.",
        )
    )
    if count_large_tissues(study) > 1:
        steps.append(
            result_step(
                study,
                "gap_correlations",
                "How a donor's age gaps go together, for each pair of tissues.",
                across_tissues.CORRELATION_SCHEMA,
                lambda _, gaps: across_tissues.gap_correlations(
                    gaps, settings.min_donors, settings.adjust_for
                ),
                plain(figures.draw_gap_correlations),
                settings=("min_donors",),
                if_empty="It needs two tissues with enough donors in common.",
            )
        )
    return steps


def map_step(study: Study) -> Step:
    return Step(
        "slide_map",
        GROUP,
        "PCA, neighbours and UMAP of every slide's features.",
        build=_map_slides,
        deps=(clock_features(study),),
        version=2,
        table="slide_map",
        schema=_MAP_SCHEMA,
        stem="results/analyses/slide_map",
        known_files=lambda _: [".parquet", ".correlations.csv", ".svg", ".h5ad"],
    )


def _variance(work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
    features = read_slide_features(work).take(gaps["slide_id"].to_list())
    factors = work.read_table("donor_factors") if "donor_factors" in work.step.deps else None
    return variance_explained(gaps, features.values, factors)


def _map_slides(work: Work) -> None:
    features = read_slide_features(work)
    if (data := maps.map_slides(features.values)) is None:
        raise HistoError(f"A map needs {maps.MIN_POINTS} slides and 2 features.")
    places = {
        f"{name}_{at + 1}": data.obsm[f"X_{space}"][:, at]
        for name, space in (("pc", "pca"), ("umap", "umap"))
        for at in (0, 1)
    }
    slides = features.obs.with_columns(**places)
    work.write_table(slides.select(*_MAP_SCHEMA).cast(_MAP_SCHEMA))
    write_csv(maps.component_correlations(slides, data.obsm["X_pca"]), work.output(".correlations.csv"))
    figures.draw_slide_map(work.output(".svg"), slides)
    data.X, data.obs_names = None, features.slide_ids
    write_anndata(data, work.output(".h5ad"))
