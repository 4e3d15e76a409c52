"""A graph network for each organ, and where it looks."""

from dataclasses import asdict
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.clocks.paired import PAIRED_SCHEMA
from histo_assets.encoders.settings import GraphSettings
from histo_assets.errors import HistoError
from histo_assets.sources.spelling import organ_of
from histo_assets.steps.encoders import tile_feature_step
from histo_assets.steps.slide_features import (
    clock_features,
    read_slide_features,
    tissue_digests,
    tissue_names,
)
from histo_assets.steps.step import Scope, Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study

if TYPE_CHECKING:
    from histo_assets.clocks.graph_network import Graphs, TileGraph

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


def graph_steps(study: Study, settings: GraphSettings) -> list[Step]:
    return [
        Step(
            "graph_network",
            "models",
            "A graph network on each organ's tiles, beside ridge on the same held-out donors.",
            build=partial(_fit, settings),
            scope=ORGAN,
            # A slide's vector changes with its tile features, so it stands for them.
            deps=(clock_features(study),),
            shares={clock_features(study): _organ_share},
            settings=lambda *_: [settings.model_dump(exclude={"maps"}), study.clock.seed],
            table="graph_metrics",
            schema=_SCHEMA,
            batch_size=4,
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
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


def _organ_share(workspace: Workspace, key: str) -> object:
    _, tissues = _organs(workspace).get(key, ("", []))
    return tissue_digests(workspace, tissues)


def _fit(settings: GraphSettings, work: Work) -> None:
    import torch
    from safetensors.torch import save_file

    from histo_assets.clocks.graph_network import Architecture, Training
    from histo_assets.clocks.graph_network_fitting import fit_organ
    from histo_assets.encoders.opening import torch_device
    from histo_assets.environment import usable_cores

    study, features = work.workspace.study, read_slide_features(work)
    if work.key not in (organs := _organs(work.workspace)):
        raise HistoError("this organ no longer has a tissue with a clock")
    organ, slugs = organs[work.key]
    tissues = [tissue_names(work.workspace)[slug] for slug in slugs]
    own = features.take(features.obs.filter(pl.col("tissue").is_in(tissues))["slide_id"].to_list())
    grid = [Architecture(*values) for values in product(settings.layers, settings.widths, settings.dropouts)]
    training = Training(
        **settings.model_dump(include={"epochs", "batch_size", "learning_rate", "gate"}),
        seed=study.clock.seed,
        device=torch_device(study.embedding.device),
    )
    torch.set_num_threads(usable_cores())
    fit = fit_organ(_graphs(work, own.slide_ids), own.values, own.obs, grid, training)
    work.write_table(fit.metrics.with_columns(organ=pl.lit(organ)).select(*_SCHEMA))
    for name in ("grid", "predictions", "attention"):
        getattr(fit, name).write_parquet(work.output(f".{name}.parquet"))
    save_file(fit.network.cpu().state_dict(), work.output(".safetensors"))
    work.facts |= asdict(fit.architecture) | {
        "mae_years": dict(fit.metrics.select("model", "mae_years").rows())
    }


def _graphs(work: Work, slide_ids: list[str]) -> "Graphs":
    from histo_assets.clocks.graph_network import tile_graph
    from histo_assets.encoders.tile_rows import read_narrowest
    from histo_assets.slides.tiles import read_tiles

    study = work.workspace.study
    source = tile_feature_step(study, study.embedding.encoders[0])
    files = [work.of_slide(slide_id).input(source, ".h5") for slide_id in slide_ids]

    def read(row: int) -> "TileGraph":
        pitch = read_tiles(work.of_slide(slide_ids[row]).input("slide_tiles", ".h5")).pitch
        return tile_graph(*read_narrowest(files[row]), pitch)

    size = sum(file.stat().st_size for file in files) / len(study.tiling.widths)
    return cache(read) if size < _KEPT_IN_MEMORY_BYTES else read


def _draw(settings: GraphSettings, work: Work) -> None:
    from histo_assets.reports.graph_attention import AttentionMap, draw_attention
    from histo_assets.slides.preview import SUFFIX, read_preview
    from histo_assets.slides.tiles import read_tiles

    attention = pl.read_parquet(work.input("graph_network", ".attention.parquet"), glob=False)
    maps = []
    for slide_id in attention["slide_id"].unique(maintain_order=True).head(settings.maps):
        own = work.of_slide(slide_id)
        thumbnail = read_preview(own.input("slide_mask", SUFFIX)).thumbnail
        pitch = read_tiles(own.input("slide_tiles", ".h5")).pitch
        maps.append(AttentionMap.of(thumbnail, attention.filter(slide_id=slide_id), pitch))
    draw_attention(work.read_table("graph_network")["organ"][0], maps, work.output(".svg"))
