"""For each slide and encoder, the features of its tiles."""

from dataclasses import replace
from functools import partial

from histo_assets.encoders.settings import FINE_TUNED
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.steps.named import (
    FINE_TUNING_STEP,
    encoder_keys,
    named_spec,
    tile_feature_step,
    with_encoders,
)
from histo_assets.engine.feature import Feature
from histo_assets.engine.step import Step, Task
from histo_assets.slides.steps import HAS_SLIDES, SLIDE, open_partition, with_slide
from histo_assets.study import Study


def encoder_steps(study: Study) -> list[Step]:
    return [_feature_step(study, key, name) for key, name in encoder_keys(study).items()]


def _feature_step(study: Study, key: str, name: str) -> Step:
    tiling = study.tiling
    cap = study.embedding.max_tiles and [study.embedding.max_tiles, study.clock.seed]
    spec = None if name == FINE_TUNED else named_spec(study, name)
    step = Step(
        f"features/{key}",
        "slides",
        f"{name} features of every tile at {', '.join(map(str, tiling.widths))} px, and their mean.",
        build=_features,
        scope=SLIDE,
        deps=("slide_tiles",),
        settings=partial(with_slide, [tiling.model_dump(), cap, spec and spec.model_dump(mode="json")]),
        batch_size=100,
        shared_pass="features",
        reads_slide=True,
        runs_a_model=True,
        kinds=frozenset({"pytorch"}),
        reading="`n_dropped_tiles` lay on damaged pixels. `blurred_share` is reported, and drops nothing.",
    )
    if spec is None:
        # A pass of its own, so that the other encoders need not wait for the training.
        return replace(step, deps=(*step.deps, FINE_TUNING_STEP), shared_pass=None, batch_size=30)
    if spec.tile_encoder:
        return replace(
            step,
            description=f"The {name} vector of each slide, from the tile features of {spec.tile_encoder}.",
            build=partial(_slide_vector, spec),
            deps=(*step.deps, tile_feature_step(study, name)),
            shared_pass=None,
            batch_size=150,
            reads_slide=False,
        )
    return step


def _features(*wanted: Task) -> None:
    from histo_assets.encoders.embedding import embed_tiles
    from histo_assets.slides.tiles import read_tiles

    study = wanted[0].workspace.study
    tasks, encoders = with_encoders(wanted, encoder_keys(study))
    if not tasks:
        return
    cap = study.embedding.max_tiles, study.clock.seed
    tiles = read_tiles(tasks[0].input("slide_tiles", ".h5"))
    outputs = [task.output(".h5") for task in tasks]
    with open_partition(tasks[0]) as slide:
        embeddings = embed_tiles(slide, tiles, study.tiling, encoders, outputs, *cap)
    for task, embedding in zip(tasks, embeddings, strict=True):
        task.details |= embedding.details


def _slide_vector(spec: EncoderSpec, task: Task) -> None:
    from histo_assets.encoders.slide_encoders import open_slide_encoder
    from histo_assets.slides.tiles import read_tiles

    tile_file, feature_file = (task.input(name, ".h5") for name in task.step.deps)
    encoder = open_slide_encoder(spec, task.workspace.study.embedding.device)
    task.details |= encoder.embed(feature_file, read_tiles(tile_file), task.output(".h5")).details


FEATURES = [
    Feature(
        "embedding",
        encoder_steps,
        "slides",
        needs=(HAS_SLIDES,),
        assets=("features/*",),
        jobs=("embed_slides",),
    ),
]
