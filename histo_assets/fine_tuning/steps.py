"""From the cohort to an encoder that tells its organs apart."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.encoders.registry import DECLARATION
from histo_assets.encoders.steps.named import FINE_TUNING_STEP, asset_keys, named_spec
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.cells import in_words
from histo_assets.fine_tuning.selection import TRAINING, VALIDATION, choose_slides
from histo_assets.fine_tuning.settings import FineTuning
from histo_assets.slides.steps import HAS_SLIDES
from histo_assets.store.digests import digest
from histo_assets.study import Study

if TYPE_CHECKING:
    import numpy as np

_CHOICE = {"slides_per_stratum", "validation_slides_per_stratum", "seed"}
_SAMPLING = {"tiles_per_slide", "validation_tiles_per_slide", "seed"}
_COLUMNS = ("slide_id", "donor_id", "organ", "age_bracket", "sex", "split", "slide_version")


def fine_tuning_steps(study: Study) -> list[Step]:
    settings = study.models.fine_tune
    assert settings is not None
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
            parts_read={
                "fine_tune_slides": lambda workspace, _: _donors(workspace.read_table("fine_tune_slides"))
            },
            settings=lambda *_: [settings.model_dump(exclude=_CHOICE | _SAMPLING), settings.seed, base],
            table="fine_tune_epochs",
            schema={"epoch": pl.Int64}
            | dict.fromkeys(("training_loss", "validation_loss", "validation_error"), pl.Float64),
            runs_a_model=True,
            kinds=frozenset({"pytorch"}),
            methods=(partial(_methods, settings),),
            shown=(
                Shown(
                    "Fine-tuning",
                    "The encoder learns to tell organs apart, and the epoch kept is marked; tiles off the "
                    "matrix's diagonal were given the wrong organ.",
                    labels=("epoch",),
                    columns=("training_loss", "validation_loss", "validation_error"),
                    order=("validation_loss",),
                ),
            ),
            shows_donors=False,
        ),
    ]


def _donors(slides: pl.DataFrame) -> list[str]:
    """Validation donors too, since they choose the epoch."""
    return slides["donor_id"].unique().sort().to_list()


def _choose(settings: FineTuning, task: Task) -> None:
    workspace = task.workspace
    # In the table, so that the tile set is cut again when a chosen slide changes, and for no other slide.
    versions = {
        workspace.inputs.slide_files[key].slide_id: stamp.fingerprint
        for key, stamp in workspace.stamps("slide_tiles").items()
    }
    chosen = choose_slides(
        task.read_table("cohort").filter(pl.col("slide_id").is_in(list(versions))), settings
    )
    task.write_table(chosen.with_columns(slide_version=pl.col("slide_id").replace_strict(versions)))
    task.details |= dict(chosen["split"].value_counts().sort("split").rows())


def _cut(settings: FineTuning, task: Task) -> None:
    from histo_assets.fine_tuning.tile_set import TILE_PX, write_tile_set
    from histo_assets.slides.sampling import capped
    from histo_assets.slides.steps import open_partition
    from histo_assets.slides.stream import stream_tiles
    from histo_assets.slides.tiles import read_tiles

    workspace, chosen = task.workspace, task.read_table("fine_tune_slides")
    tiling = workspace.study.tiling.narrowest
    quota = {TRAINING: settings.tiles_per_slide, VALIDATION: settings.validation_tiles_per_slide}

    def stacks() -> Iterator[tuple[str, str, np.ndarray]]:
        for slide_id, organ, split in chosen.select("slide_id", "organ", "split").rows():
            slide_task = task.of_slide(slide_id)
            seed = int(digest([settings.seed, slide_id]), 16)
            tiles = capped(read_tiles(slide_task.input("slide_tiles", ".h5")), quota[split], seed)
            with open_partition(slide_task) as slide:
                for batch in stream_tiles(slide, tiles, tiling, [TILE_PX]):
                    yield split, organ, batch.views[TILE_PX][:, 0]

    task.details |= write_tile_set(task.output(".h5"), chosen["organ"].unique().sort().to_list(), stacks())


def _train(settings: FineTuning, task: Task) -> None:
    from histo_assets.encoders.opening import torch_device
    from histo_assets.encoders.tuned_network import declaration, save_weights
    from histo_assets.fine_tuning.figures import draw_fine_tuning
    from histo_assets.fine_tuning.training import fine_tune

    workspace = task.workspace
    base, embedding = named_spec(workspace.study, settings.base), workspace.study.embedding
    device, folder = torch_device(embedding.device), workspace.root / ".checkpoints"
    run = digest([workspace.fingerprint(task.step, task.key), device, embedding.precision])
    checkpoint = folder / f"{run}.pt"
    for outdated in set(folder.glob("*")) - {checkpoint}:
        outdated.unlink()
    task.details["was_resumed"] = checkpoint.exists()
    tuned = fine_tune(
        base, task.input("fine_tune_tiles", ".h5"), settings, checkpoint, device, embedding.precision
    )
    save_weights(tuned.encoder, task.output("/model.safetensors"))
    donors = _donors(task.read_table("fine_tune_slides"))
    task.output(f"/{DECLARATION}").write_text(declaration(base, tuned.base_card, donors), encoding="utf-8")
    task.write_table(tuned.epochs)
    tuned.confusion.write_parquet(task.output(".confusion.parquet"))
    tuned.range_test.write_parquet(task.output(".range_test.parquet"))
    draw_fine_tuning(tuned, task.output(".svg"))
    errors = tuned.epochs["validation_error"]
    task.details |= {
        "learning_rate": tuned.learning_rate,
        "best_epoch": tuned.best_epoch,
        "frozen_error": errors[0],
        "validation_error": errors[tuned.best_epoch],
    }
    checkpoint.unlink()


def _methods(settings: FineTuning, workspace: Workspace) -> list[str]:
    return [
        f"{in_words(asset_keys([settings.base]))} was fine-tuned on organ labels for {settings.epochs} "
        f"epochs at a learning rate of {stamp.details['learning_rate']:.2g}, and epoch "
        f"{stamp.details['best_epoch']} was kept."
        for stamp in workspace.stamps(FINE_TUNING_STEP).values()
    ]


FEATURES = [
    Feature(
        "fine-tuning",
        fine_tuning_steps,
        "models",
        "Models",
        needs=(HAS_SLIDES, Need(lambda study: study.models.fine_tune, "Add [models.fine_tune].")),
        assets=("fine_tune*",),
        jobs=("embed_slides",),
    ),
]
