"""The step that maps every slide's features."""

import polars as pl

from histo_assets.analyses.slide_map import figures, maps
from histo_assets.analyses.steps.frame import GROUP, JOBS, SECTION
from histo_assets.clocks.steps.features import clock_features, read_slide_features
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Shown
from histo_assets.engine.step import Step, Task
from histo_assets.errors import HistoError
from histo_assets.store.exports import write_csv
from histo_assets.store.features import write_anndata
from histo_assets.study import Study

_MAP_SCHEMA = pl.Schema(
    dict.fromkeys(("slide_id", "tissue"), pl.String)
    | dict.fromkeys(("pc_1", "pc_2", "umap_1", "umap_2"), pl.Float32)
)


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
        shown=(
            Shown(
                "Map of the slides",
                "Slides with like features lie close together; on the UMAP, the distance between "
                "clusters means little.",
            ),
        ),
    )


def _map_slides(task: Task) -> None:
    features = read_slide_features(task)
    if (data := maps.map_slides(features.values)) is None:
        raise HistoError(f"A map needs {maps.MIN_POINTS} slides and 2 features.")
    places = {
        f"{name}_{at + 1}": data.obsm[f"X_{space}"][:, at]
        for name, space in (("pc", "pca"), ("umap", "umap"))
        for at in (0, 1)
    }
    slides = features.obs.with_columns(**places)
    task.write_table(slides.select(*_MAP_SCHEMA).cast(_MAP_SCHEMA))
    write_csv(maps.component_correlations(slides, data.obsm["X_pca"]), task.output(".correlations.csv"))
    figures.draw_slide_map(task.output(".svg"), slides)
    data.X, data.obs_names = None, features.slide_ids
    write_anndata(data, task.output(".h5ad"))


FEATURES = [
    Feature(
        "UMAP of the slides",
        lambda study: [map_step(study)],
        "analyses",
        SECTION,
        (Need(lambda study: study.analysis.umap, "Set analysis.umap = true."),),
        ("slide_map",),
        JOBS,
    ),
]
