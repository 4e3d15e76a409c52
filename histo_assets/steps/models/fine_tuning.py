"""From the cohort to an encoder that tells its organs apart."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.encoders.fine_tuning.selection import TRAINING, VALIDATION, choose_slides
from histo_assets.encoders.registry import DECLARATION
from histo_assets.encoders.settings import FineTuning
from histo_assets.steps.encoders import FINE_TUNING_STEP, named_spec
from histo_assets.steps.step import Step, Work
from histo_assets.store.digests import digest
from histo_assets.study import Study

if TYPE_CHECKING:
    import numpy as np

_CHOICE = {"slides_per_stratum", "validation_slides_per_stratum", "seed"}
_SAMPLING = {"tiles_per_slide", "validation_tiles_per_slide", "seed"}
_COLUMNS = ("slide_id", "donor_id", "organ", "age_bracket", "sex", "split", "slide_version")


def fine_tuning_steps(study: Study, settings: FineTuning) -> list[Step]:
    base = named_spec(study, settings.base).model_dump(mode="json")
    return [
        Step(
            "fine_tune_slides",
            "fine_tuning",
            "The slides to train and validate on, balanced by organ, age bracket and sex, with donors apart.",
            build=partial(_choose, settings),
            deps=("cohort", "slide_tiles"),
            settings=lambda *_: settings.model_dump(include=_CHOICE),
            table="fine_tune_slides",
            schema=dict.fromkeys(_COLUMNS, pl.String),
        ),
        Step(
            "fine_tune_tiles",
            "fine_tuning",
            "Random tiles of the chosen slides, labelled by organ.",
            build=partial(_cut, settings),
            deps=("fine_tune_slides",),
            settings=lambda *_: [settings.model_dump(include=_SAMPLING), study.tiling.colour],
        ),
        Step(
            FINE_TUNING_STEP,
            "fine_tuning",
            f"{settings.base}, fine-tuned on organ labels, with its loss curves and confusion matrix.",
            build=partial(_train, settings),
            deps=("fine_tune_slides", "fine_tune_tiles"),
            # A chosen slide's pixels count through the tiles; the rest of its row does not change training.
            shares={
                "fine_tune_slides": lambda workspace, _: _donors(workspace.read_table("fine_tune_slides"))
            },
            settings=lambda *_: [settings.model_dump(exclude=_CHOICE | _SAMPLING), settings.seed, base],
            table="fine_tune_epochs",
            schema={"epoch": pl.Int64}
            | dict.fromkeys(("training_loss", "validation_loss", "validation_error"), pl.Float64),
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
        ),
    ]


def _donors(slides: pl.DataFrame) -> list[str]:
    """Validation donors too, since they choose the epoch."""
    return slides["donor_id"].unique().sort().to_list()


def _choose(settings: FineTuning, work: Work) -> None:
    workspace = work.workspace
    # In the table, so that the tile set is cut again when a chosen slide changes, and for no other slide.
    versions = {
        workspace.inputs.slide_files[key].slide_id: stamp.fingerprint
        for key, stamp in workspace.stamps("slide_tiles").items()
    }
    chosen = choose_slides(
        work.read_table("cohort").filter(pl.col("slide_id").is_in(list(versions))), settings
    )
    work.write_table(chosen.with_columns(slide_version=pl.col("slide_id").replace_strict(versions)))
    work.facts |= dict(chosen["split"].value_counts().sort("split").rows())


def _cut(settings: FineTuning, work: Work) -> None:
    from histo_assets.encoders.fine_tuning.tile_set import TILE_PX, write_tile_set
    from histo_assets.slides.sampling import capped
    from histo_assets.slides.stream import stream_tiles
    from histo_assets.slides.tiles import read_tiles
    from histo_assets.steps.slides import open_partition

    workspace, chosen = work.workspace, work.read_table("fine_tune_slides")
    tiling = workspace.study.tiling.narrowest
    quota = {TRAINING: settings.tiles_per_slide, VALIDATION: settings.validation_tiles_per_slide}

    def stacks() -> Iterator[tuple[str, str, "np.ndarray"]]:
        for slide_id, organ, split in chosen.select("slide_id", "organ", "split").rows():
            own = work.of_slide(slide_id)
            seed = int(digest([settings.seed, slide_id]), 16)
            tiles = capped(read_tiles(own.input("slide_tiles", ".h5")), quota[split], seed)
            with open_partition(own) as slide:
                for batch in stream_tiles(slide, tiles, tiling, [TILE_PX]):
                    yield split, organ, batch.views[TILE_PX][:, 0]

    work.facts |= write_tile_set(work.output(".h5"), chosen["organ"].unique().sort().to_list(), stacks())


def _train(settings: FineTuning, work: Work) -> None:
    from histo_assets.encoders.fine_tuning.network import declaration, save_weights
    from histo_assets.encoders.fine_tuning.training import fine_tune
    from histo_assets.encoders.opening import torch_device
    from histo_assets.reports.fine_tuning import draw_fine_tuning

    workspace = work.workspace
    base, embedding = named_spec(workspace.study, settings.base), workspace.study.embedding
    device, folder = torch_device(embedding.device), workspace.root / ".checkpoints"
    run = digest([workspace.fingerprint(work.step, work.key), device, embedding.precision])
    checkpoint = folder / f"{run}.pt"
    for outdated in set(folder.glob("*")) - {checkpoint}:
        outdated.unlink()
    work.facts["was_resumed"] = checkpoint.exists()
    tuned = fine_tune(
        base, work.input("fine_tune_tiles", ".h5"), settings, checkpoint, device, embedding.precision
    )
    save_weights(tuned.encoder, work.output("/model.safetensors"))
    donors = _donors(work.read_table("fine_tune_slides"))
    work.output(f"/{DECLARATION}").write_text(declaration(base, tuned.base_card, donors), encoding="utf-8")
    work.write_table(tuned.epochs)
    tuned.confusion.write_parquet(work.output(".confusion.parquet"))
    tuned.range_test.write_parquet(work.output(".range_test.parquet"))
    draw_fine_tuning(tuned, work.output(".svg"))
    errors = tuned.epochs["validation_error"]
    work.facts |= {
        "learning_rate": tuned.learning_rate,
        "best_epoch": tuned.best_epoch,
        "frozen_error": errors[0],
        "validation_error": errors[tuned.best_epoch],
    }
    checkpoint.unlink()
