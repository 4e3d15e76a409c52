"""How much each slide looks like each term."""

from functools import partial

import polars as pl

from histo_assets.encoders.steps.named import asset_keys, named_spec, with_encoders
from histo_assets.engine.step import Step, Task
from histo_assets.errors import HistoError
from histo_assets.figures.cells import in_words
from histo_assets.slides.steps import SLIDE, open_partition, with_slide
from histo_assets.study import Study
from histo_assets.text_scores.settings import TextSettings
from histo_assets.text_scores.terms import DEFAULT_TERMS, read_terms

_SCHEMA = pl.Schema({"model": pl.String, "slide_id": pl.String, "term": pl.String, "score": pl.Float64})


def text_score_steps(study: Study, settings: TextSettings) -> list[Step]:
    specs = {key: named_spec(study, name) for key, name in asset_keys(settings.models).items()}
    if mute := [spec.name for spec in specs.values() if spec.loader not in ("clip", "conch")]:
        raise HistoError(
            f"[models.text] takes plip, conch or a CLIP model of your own, not {', '.join(mute)}."
        )
    dumps = {key: spec.model_dump(mode="json") for key, spec in specs.items()}
    view = [
        study.tiling.model_dump(exclude={"widths"}),
        settings.tile_px,
        settings.max_tiles,
        study.clock.seed,
    ]
    terms = settings.terms or DEFAULT_TERMS
    slide_vectors = [
        Step(
            f"text_features/{key}",
            "text",
            f"The mean direction of a sample of {settings.tile_px} px tiles, in the space of {key}.",
            build=partial(_embed_slide, settings),
            scope=SLIDE,
            deps=("slide_mask",),
            settings=partial(with_slide, [view, dump]),
            batch_size=120,
            shared_pass="text_features",
            reads_slide=True,
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
        )
        for key, dump in dumps.items()
    ]
    return [
        *slide_vectors,
        Step(
            "text_terms",
            "text",
            "Each term's direction in each text model's space.",
            build=partial(_embed_terms, settings),
            settings=lambda workspace, _: [dumps, settings.prompt, workspace.file_digest(terms)],
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
        ),
        Step(
            "text_scores",
            "text",
            "The cosine between each term and a slide's tiles, averaged over the tiles.",
            build=_score,
            deps=("text_terms", *(step.name for step in slide_vectors)),
            table="text_scores",
            schema=_SCHEMA,
            methods=(
                f"Up to {settings.max_tiles:,} tiles of {settings.tile_px} px from each slide were scored "
                f"against histological terms by {in_words(specs)}.",
            ),
        ),
    ]


def _embed_slide(settings: TextSettings, *wanted: Task) -> None:
    import numpy as np

    from histo_assets.slides.mask import read_geojson
    from histo_assets.slides.sampling import capped
    from histo_assets.slides.tiles import place_tiles
    from histo_assets.text_scores.embedding import mean_directions

    tasks, encoders = with_encoders(wanted, asset_keys(settings.models))
    if not tasks:
        return
    first, study = tasks[0], tasks[0].workspace.study
    tiling = study.tiling.model_copy(update={"widths": (settings.tile_px,)})
    with open_partition(first) as slide:
        placed = place_tiles(slide, read_geojson(first.input("slide_mask", ".geojson")), tiling)
        tiles = capped(placed, settings.max_tiles, study.clock.seed)
        directions = mean_directions(slide, tiles, tiling, encoders)
    for task, direction in zip(tasks, directions, strict=True):
        np.save(task.output(".npy"), direction)
        task.details["n_tiles"] = len(tiles)


def _embed_terms(settings: TextSettings, task: Task) -> None:
    from histo_assets.text_scores.embedding import term_directions

    terms = read_terms(settings.terms or DEFAULT_TERMS)
    prompts = [settings.prompt.replace("{}", term) for term in terms]
    tables = []
    for key, name in asset_keys(settings.models).items():
        directions = term_directions(named_spec(task.workspace.study, name), prompts)
        tables.append(pl.DataFrame({"model": key, "term": terms, "direction": directions.tolist()}))
    task.write_table(pl.concat(tables))


def _score(task: Task) -> None:
    import numpy as np

    workspace, tables = task.workspace, []
    for (key,), terms in task.read_table("text_terms").partition_by("model", as_dict=True).items():
        files = workspace.files(f"text_features/{key}", ".npy")
        slides = pl.DataFrame(
            {"slide_id": [workspace.inputs.slide_files[slide_key].slide_id for slide_key in files]}
        )
        scores = (
            np.stack([np.load(file) for file in files.values()]) @ np.array(terms["direction"].to_list()).T
        )
        pairs = slides.join(terms.select("model", "term"), how="cross", maintain_order="left_right")
        tables.append(pairs.with_columns(score=scores.ravel()).select(*_SCHEMA))
    task.write_table(pl.concat(tables))
