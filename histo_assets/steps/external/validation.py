"""Studies of the clocks themselves: transfer between tissues, other regressors, and tile sampling."""

from typing import TYPE_CHECKING

from histo_assets.analyses.regressor_comparison import REGRESSORS_SCHEMA, compare_regressors
from histo_assets.analyses.tile_reliability import RELIABILITY_SCHEMA, tile_reliability
from histo_assets.analyses.transfer import TRANSFER_SCHEMA, transfer_matrix
from histo_assets.clocks.cohorts import split_by_tissue
from histo_assets.clocks.settings import REGRESSORS
from histo_assets.errors import HistoError
from histo_assets.reports.clock_validation import draw_regressors, draw_reliability, draw_transfer
from histo_assets.steps.clocks import tissue_rows
from histo_assets.steps.encoders import clocks_average_tiles, embedding_step
from histo_assets.steps.slide_features import clock_features, read_slide_features, tissue_names
from histo_assets.steps.step import Scope, Step, Work
from histo_assets.steps.workspace import Workspace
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


def validation_steps(study: Study) -> list[Step]:
    settings, deps = study.validation, (clock_features(study),)
    transfer = Step(
        "clock_transfer",
        "validation",
        "Each tissue's clock on each tissue's held-out donors, with no covariates or adjustment.",
        build=_transfer,
        deps=deps,
        settings=lambda workspace, _: [study.clock.model_dump(exclude=_UNREAD), tissue_names(workspace)],
        table="clock_transfer",
        schema=TRANSFER_SCHEMA,
    )
    regressors = Step(
        "regressor_comparison",
        "validation",
        "Each regressor's accuracy on the same slides and donor folds.",
        build=_regressors,
        scope=VALIDATED_TISSUE,
        deps=deps,
        settings=lambda *_: [
            study.clock.model_dump(exclude=_UNREAD | {"regressor", "tissue_regressors"}),
            settings.regressors,
        ],
        table="regressor_comparison",
        schema=REGRESSORS_SCHEMA,
        batch_size=5,
    )
    sampling = settings.model_dump(include={"tile_counts", "draws", "max_slides", "precision_years"})
    reliability = Step(
        "tile_reliability",
        "validation",
        "ICC and within-slide SD of held-out ages and gaps, over disjoint random draws of tiles.",
        build=_reliability,
        scope=VALIDATED_TISSUE,
        deps=deps,
        settings=lambda workspace, key: [
            study.clock.for_tissue(tissue_names(workspace).get(key)).model_dump(exclude=_UNREAD),
            sampling,
        ],
        table="tile_reliability",
        schema=RELIABILITY_SCHEMA,
    )
    switches = (
        settings.transfer,
        settings.regressors,
        settings.tile_sampling and clocks_average_tiles(study),
    )
    return [step for step, is_on in zip((transfer, regressors, reliability), switches, strict=True) if is_on]


def _transfer(work: Work) -> None:
    settings, features = work.workspace.study.clock, read_slide_features(work)
    if not (tissues := split_by_tissue(features.obs, settings)[0]):
        raise HistoError("no tissue has enough donors for a clock")
    work.write_table(table := transfer_matrix(features, tissues, settings))
    draw_transfer(table, work.output(".svg"))


def _regressors(work: Work) -> None:
    study = work.workspace.study
    names = REGRESSORS if study.validation.regressors == "all" else study.validation.regressors
    table, predictions = compare_regressors(read_slide_features(work), tissue_rows(work), study.clock, names)
    work.write_table(table)
    draw_regressors(table, predictions, work.output(".svg"))
    work.facts |= {f"{name}_mae_years": mae for name, mae in table.select("regressor", "mae_years").rows()}


def _reliability(work: Work) -> None:
    import h5py

    study = work.workspace.study
    source = embedding_step(study)

    def read_tiles(slide_id: str) -> "np.ndarray":
        with h5py.File(work.of_slide(slide_id).input(source, ".h5"), locking=False) as file:
            return file["features"][:]

    features = read_slide_features(work)
    table = tile_reliability(features, tissue_rows(work), read_tiles, study.clock, study.validation)
    work.write_table(table)
    draw_reliability(table, study.validation.precision_years, work.output(".svg"))
    work.facts["tiles_for_precision"] = table.filter("meets_precision")["n_tiles"].min()
