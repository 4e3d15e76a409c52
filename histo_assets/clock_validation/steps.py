"""Studies of the clocks themselves: transfer between tissues, other regressors, and tile sampling."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from histo_assets.clock_validation.figures import draw_regressors, draw_reliability, draw_transfer
from histo_assets.clock_validation.regressor_comparison import REGRESSORS_SCHEMA, compare_regressors
from histo_assets.clock_validation.tile_reliability import RELIABILITY_SCHEMA, tile_reliability
from histo_assets.clock_validation.transfer import TRANSFER_SCHEMA, transfer_matrix
from histo_assets.clocks.controls import training_rows
from histo_assets.clocks.settings import REGRESSORS
from histo_assets.clocks.steps import tissue_rows
from histo_assets.clocks.steps.features import clock_features, read_slide_features, tissue_names
from histo_assets.clocks.tissues import split_by_tissue
from histo_assets.encoders.steps.named import AVERAGES_TILES, embedding_step
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.slides.steps import HAS_SLIDES
from histo_assets.store.names import safe_key
from histo_assets.study import Study

if TYPE_CHECKING:
    import numpy as np

# These studies go by the image alone, and `min_donors` counts through the tissues that have a clock.
_UNREAD = {"permutations", "covariates", "min_donors"}


def _validated_tissues(workspace: Workspace) -> list[str]:
    """A name that matches no tissue stays as a partition, which then fails and says so."""
    names = tissue_names(workspace)
    keys = {name.casefold(): key for key, name in names.items()}
    wanted = (keys.get(name.casefold(), safe_key(name)) for name in workspace.study.validation.tissues)
    return list(dict.fromkeys(wanted) or names) if names else []


VALIDATED_TISSUE = Scope("validated_tissue", _validated_tissues)


def _transfer_step(study: Study) -> Step:
    return Step(
        "clock_transfer",
        "validation",
        "Each tissue's clock on each tissue's held-out donors, with no covariates or adjustment.",
        build=_transfer,
        deps=(clock_features(study),),
        settings=lambda workspace, _: [study.clock.model_dump(exclude=_UNREAD), tissue_names(workspace)],
        table="clock_transfer",
        schema=TRANSFER_SCHEMA,
        shown=(
            Shown(
                "Transfer between tissues",
                "Each tissue's clock (the source) scores every tissue's held-out donors (the target), "
                "so values off the diagonal show what tissues share.",
                labels=("source", "target"),
                columns=("pearson_r", "mae_years", "bias_years", "n_slides"),
                order=("-pearson_r",),
                # Each target has a clock, and so at least 10 donors.
                share=Sharing(("n_slides",)),
            ),
        ),
        shows_donors=False,
    )


def _regressor_step(study: Study) -> Step:
    return Step(
        "regressor_comparison",
        "validation",
        "Each regressor's accuracy on the same slides and donor folds.",
        build=_regressors,
        scope=VALIDATED_TISSUE,
        deps=(clock_features(study),),
        settings=lambda *_: [
            study.clock.model_dump(exclude=_UNREAD | {"regressor", "tissue_regressors"}),
            study.validation.regressors,
        ],
        table="regressor_comparison",
        schema=REGRESSORS_SCHEMA,
        batch_size=5,
        shown=(
            Shown(
                "Other regressors",
                "Every regressor has the same slides and folds, and a lower error is better.",
                labels=("tissue", "regressor"),
                columns=("mae_years", "baseline_mae_years", "r2", "n_slides"),
                order=("tissue", "mae_years"),
                share=Sharing(("n_slides",)),
            ),
        ),
    )


def _reliability_step(study: Study) -> Step:
    sampling = study.validation.model_dump(include={"tile_counts", "draws", "max_slides", "precision_years"})
    return Step(
        "tile_reliability",
        "validation",
        "ICC and within-slide SD of held-out ages and gaps, over disjoint random draws of tiles.",
        build=_reliability,
        scope=VALIDATED_TISSUE,
        deps=(clock_features(study),),
        settings=lambda workspace, key: [
            study.clock.for_tissue(tissue_names(workspace).get(key)).model_dump(exclude=_UNREAD),
            sampling,
        ],
        table="tile_reliability",
        schema=RELIABILITY_SCHEMA,
        shown=(
            Shown(
                "Tile sampling",
                "An ICC near 1 means that separate draws of this many tiles give a slide the same age.",
                labels=("tissue",),
                columns=("n_tiles", "icc_age", "icc_gap", "within_slide_sd_years", "n_slides"),
            ),
        ),
        shows_donors=False,
    )


def _transfer(task: Task) -> None:
    settings, features = task.workspace.study.clock, read_slide_features(task)
    if not (tissues := split_by_tissue(training_rows(features.obs), settings)[0]):
        raise HistoError("no tissue has enough donors for a clock")
    task.write_table(table := transfer_matrix(features, tissues, settings))
    draw_transfer(table, task.output(".svg"))


def _regressors(task: Task) -> None:
    study = task.workspace.study
    names = REGRESSORS if study.validation.regressors == "all" else study.validation.regressors
    table, predictions = compare_regressors(read_slide_features(task), tissue_rows(task), study.clock, names)
    task.write_table(table)
    draw_regressors(table, predictions, task.output(".svg"))
    task.details |= {f"{name}_mae_years": mae for name, mae in table.select("regressor", "mae_years").rows()}


def _reliability(task: Task) -> None:
    import h5py

    study = task.workspace.study
    source = embedding_step(study)

    def read_tiles(slide_id: str) -> np.ndarray:
        with h5py.File(task.of_slide(slide_id).input(source, ".h5"), locking=False) as file:
            return file["features"][:]

    features = read_slide_features(task)
    table = tile_reliability(features, tissue_rows(task), read_tiles, study.clock, study.validation)
    task.write_table(table)
    draw_reliability(table, study.validation.precision_years, task.output(".svg"))
    task.details["tiles_for_precision"] = table.filter("meets_precision")["n_tiles"].min()


def _feature(title: str, setting: str, asset: str, step: Callable[[Study], Step], *needs: Need) -> Feature:
    is_set = Need(lambda study: getattr(study.validation, setting), f"In [validation], set {setting}.")
    return Feature(title, lambda study: [step(study)], "scoring", "Models", (*needs, is_set), (asset,))


FEATURES = [
    _feature("transfer between tissues", "transfer", "clock_transfer", _transfer_step),
    _feature("other regressors", "regressors", "regressor_comparison", _regressor_step),
    _feature(
        "tile sampling", "tile_sampling", "tile_reliability", _reliability_step, HAS_SLIDES, AVERAGES_TILES
    ),
]
