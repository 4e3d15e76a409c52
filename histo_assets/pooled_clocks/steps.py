"""Organ-level and pan-tissue clocks."""

import shutil

from histo_assets.clocks.fitting import METRICS_SCHEMA
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.clocks.steps import write_fit
from histo_assets.clocks.steps.features import (
    clock_features,
    read_slide_features,
    tissue_digests,
    tissue_names,
)
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.pooled_clocks.pooling import (
    ORGAN_PREFIX,
    PAN_TISSUE,
    Pool,
    fit_pool,
    organ_pools,
    pan_tissue_pools,
)
from histo_assets.store.exports import write_csv
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study

POOLED_CLOCK = "pooled_clock"


def is_pooled(clock_name: str) -> bool:
    name = clock_name.casefold()
    return name.startswith((ORGAN_PREFIX, PAN_TISSUE)) and not name.endswith(CLOCK_SUFFIX)


def _named_by_cohorts(study: Study) -> set[str]:
    return {name.casefold() for cohort in study.cohorts.values() for name in cohort.clocks if is_pooled(name)}


def pools(workspace: Workspace) -> dict[str, Pool]:
    """By partition key: those that are switched on, and those that a cohort asks for."""
    study, tissues = workspace.study, tissue_names(workspace).values()
    offered = [(pool, study.validation.organ_clocks) for pool in organ_pools(tissues)]
    offered += [(pool, study.validation.pan_tissue_clocks) for pool in pan_tissue_pools(tissues)]
    slugs, named = tissue_slugs(pool.name for pool, _ in offered), _named_by_cohorts(study)
    return {slugs[pool.name]: pool for pool, is_on in offered if is_on or pool.name.casefold() in named}


POOL = Scope("tissue_pool", lambda workspace: list(pools(workspace)))


def _is_wanted(study: Study) -> bool:
    return bool(
        study.validation.organ_clocks or study.validation.pan_tissue_clocks or _named_by_cohorts(study)
    )


def pooled_steps(study: Study) -> list[Step]:
    return [
        Step(
            POOLED_CLOCK,
            "clocks",
            "Clocks that an organ's tissues, or all tissues, share, with their accuracy on held-out donors.",
            build=_fit,
            scope=POOL,
            deps=(clock_features(study),),
            parts_read={clock_features(study): _member_digests},
            settings=_settings,
            version=2,
            table="pooled_clock_metrics",
            schema=METRICS_SCHEMA,
            shown=(
                Shown(
                    "Organ and pan-tissue clocks",
                    "These clocks are shared by several tissues; compare their errors with those of the "
                    "tissues' own.",
                    axis="Mean absolute error (years)",
                    labels=("tissue",),
                    columns=("mae_years", "verdict", "baseline_mae_years", "r2", "permutation_p", "n_donors"),
                    order=("mae_years",),
                    share=Sharing(("n_donors",)),
                ),
            ),
        ),
        Step(
            "pooled_results",
            "results",
            "metrics.csv and the files of the organ and pan-tissue clocks, in results/pooled.",
            build=_export,
            deps=(POOLED_CLOCK,),
            stem="results/pooled/",
            known_files=lambda _: ["metrics.csv"],
        ),
    ]


def _settings(workspace: Workspace, key: str) -> object:
    study, pool = workspace.study, pools(workspace).get(key)
    # A pool has covariates of its own.
    clock = study.clock.for_tissue(pool.name if pool else None).model_dump(exclude={"covariates"})
    return [clock, study.embedding.max_tiles]


def _member_digests(workspace: Workspace, key: str) -> object:
    pool = pools(workspace).get(key)
    slugs = [slug for slug, tissue in tissue_names(workspace).items() if pool and tissue in pool.tissues]
    return tissue_digests(workspace, slugs)


def _fit(task: Task) -> None:
    if (pool := pools(task.workspace).get(task.key)) is None:
        raise HistoError("the study no longer has these tissues")
    write_fit(task, fit_pool(read_slide_features(task), pool, task.workspace.study.clock))


def _export(task: Task) -> None:
    write_csv(task.workspace.read_table(POOLED_CLOCK), task.output("metrics.csv"))
    for slug, path in task.workspace.files(POOLED_CLOCK, CLOCK_SUFFIX).items():
        shutil.copyfile(path, task.output(slug + CLOCK_SUFFIX))


FEATURES = [
    Feature(
        "organ and pan-tissue clocks",
        pooled_steps,
        "scoring",
        "Models",
        needs=(Need(_is_wanted, "In [validation], set organ_clocks or pan_tissue_clocks."),),
        assets=("pooled_*",),
    ),
]
