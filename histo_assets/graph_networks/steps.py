"""A graph network for each organ, and where it looks."""

from dataclasses import asdict
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.clocks.steps.features import (
    clock_features,
    read_slide_features,
    tissue_digests,
    tissue_names,
)
from histo_assets.encoders.steps.named import tile_feature_step
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.graph_networks.settings import GraphSettings
from histo_assets.slides.steps import HAS_SLIDES
from histo_assets.stats.paired import PAIRED_SCHEMA
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study
from histo_assets.tables.spelling import organ_of

if TYPE_CHECKING:
    from histo_assets.graph_networks.network import Graphs, TileGraph

_KEPT_IN_MEMORY_BYTES = 4 * 2**30
_SCHEMA = {
    "organ": pl.String,
    **PAIRED_SCHEMA,
    "r2": pl.Float64,
    "pearson_r": pl.Float64,
    "age_kind": pl.String,
}


def _organs(workspace: Workspace) -> dict[str, tuple[str, list[str]]]:
    """By slug: each organ's name, and the slugs of its tissues that have a clock."""
    members: dict[str, list[str]] = {}
    for slug, tissue in tissue_names(workspace).items():
        members.setdefault(organ_of(tissue), []).append(slug)
    return {slug: (organ, members[organ]) for organ, slug in tissue_slugs(members).items()}


ORGAN = Scope("organ", lambda workspace: list(_organs(workspace)))


def graph_steps(study: Study) -> list[Step]:
    settings = study.models.graph
    assert settings is not None
    n_shapes = len(settings.layers) * len(settings.widths) * len(settings.dropouts)
    return [
        Step(
            "graph_network",
            "models",
            "A graph network on each organ's tiles, beside ridge on the same held-out donors.",
            build=partial(_fit, settings),
            scope=ORGAN,
            # A slide's vector changes with its tile features, so it stands for them.
            deps=(clock_features(study),),
            parts_read={clock_features(study): _organ_part},
            settings=lambda *_: [settings.model_dump(exclude={"maps"}), study.clock.seed],
            table="graph_metrics",
            schema=_SCHEMA,
            batch_size=4,
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
            methods=(
                f"For each organ, graph networks on neighbouring tiles were trained for up to "
                f"{settings.epochs} epochs (architectures tried: {n_shapes}).",
            ),
            shown=(
                Shown(
                    "Graph networks",
                    "A difference below zero means a lower error than the reference model's on the same "
                    "held-out donors; brighter tiles had more attention.",
                    figures_of="graph_attention",
                    labels=("organ", "model", "reference"),
                    columns=("mae_years", "difference_years", "r2", "n_donors"),
                    share=Sharing(("n_donors",)),
                ),
            ),
        ),
        Step(
            "graph_attention",
            "models",
            "The graph network's attention, drawn over held-out slides.",
            build=partial(_draw, settings),
            scope=ORGAN,
            deps=("graph_network",),
            settings=lambda *_: settings.maps,
        ),
    ]


def _organ_part(workspace: Workspace, key: str) -> object:
    _, tissues = _organs(workspace).get(key, ("", []))
    return tissue_digests(workspace, tissues)


def _fit(settings: GraphSettings, task: Task) -> None:
    import torch
    from safetensors.torch import save_file

    from histo_assets.encoders.opening import torch_device
    from histo_assets.environment import usable_cores
    from histo_assets.graph_networks.fitting import fit_organ
    from histo_assets.graph_networks.network import Architecture, Training

    study, features = task.workspace.study, read_slide_features(task)
    if task.key not in (organs := _organs(task.workspace)):
        raise HistoError("this organ no longer has a tissue with a clock")
    organ, slugs = organs[task.key]
    tissues = [tissue_names(task.workspace)[slug] for slug in slugs]
    of_organ = features.take(features.obs.filter(pl.col("tissue").is_in(tissues))["slide_id"].to_list())
    grid = [Architecture(*values) for values in product(settings.layers, settings.widths, settings.dropouts)]
    training = Training(
        **settings.model_dump(include={"epochs", "batch_size", "learning_rate", "gate"}),
        seed=study.clock.seed,
        device=torch_device(study.embedding.device),
    )
    torch.set_num_threads(usable_cores())
    fit = fit_organ(_graphs(task, of_organ.slide_ids), of_organ.values, of_organ.obs, grid, training)
    task.write_table(fit.metrics.with_columns(organ=pl.lit(organ)).select(*_SCHEMA))
    for name in ("grid", "predictions", "attention"):
        getattr(fit, name).write_parquet(task.output(f".{name}.parquet"))
    save_file(fit.network.cpu().state_dict(), task.output(".safetensors"))
    task.details |= asdict(fit.architecture) | {
        "mae_years": dict(fit.metrics.select("model", "mae_years").rows())
    }


def _graphs(task: Task, slide_ids: list[str]) -> Graphs:
    from histo_assets.encoders.tile_rows import read_narrowest
    from histo_assets.graph_networks.network import tile_graph
    from histo_assets.slides.tiles import read_tiles

    study = task.workspace.study
    source = tile_feature_step(study, study.embedding.encoders[0])
    files = [task.of_slide(slide_id).input(source, ".h5") for slide_id in slide_ids]

    def read(row: int) -> TileGraph:
        pitch = read_tiles(task.of_slide(slide_ids[row]).input("slide_tiles", ".h5")).pitch
        return tile_graph(*read_narrowest(files[row]), pitch)

    size = sum(file.stat().st_size for file in files) / len(study.tiling.widths)
    return cache(read) if size < _KEPT_IN_MEMORY_BYTES else read


def _draw(settings: GraphSettings, task: Task) -> None:
    from histo_assets.graph_networks.figures import AttentionMap, draw_attention
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.tiles import read_tiles

    attention = pl.read_parquet(task.input("graph_network", ".attention.parquet"), glob=False)
    maps = []
    for slide_id in attention["slide_id"].unique(maintain_order=True).head(settings.maps):
        slide_task = task.of_slide(slide_id)
        thumbnail = read_preview(slide_task.input("slide_mask", SUFFIX)).thumbnail
        pitch = read_tiles(slide_task.input("slide_tiles", ".h5")).pitch
        maps.append(AttentionMap.of(thumbnail, attention.filter(slide_id=slide_id), pitch))
    draw_attention(task.read_table("graph_network")["organ"][0], maps, task.output(".svg"))


FEATURES = [
    Feature(
        "graph networks",
        graph_steps,
        "models",
        "Models",
        needs=(HAS_SLIDES, Need(lambda study: study.models.graph, "Add [models.graph].")),
        assets=("graph_*",),
    ),
]
