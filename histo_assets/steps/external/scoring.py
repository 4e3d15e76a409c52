"""The scheduled step: one slide of one cohort, under each of the cohort's clocks."""

import shutil
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from histo_assets.api.scoring import metadata_row
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.cohort_settings import CLOCK_SUFFIX
from histo_assets.clocks.scoring import slide_recipe
from histo_assets.errors import HistoError, SlideError, SlideStatus
from histo_assets.steps.encoders import named_spec
from histo_assets.steps.external.cohorts import Arrival, Cohort
from histo_assets.steps.external.history import record
from histo_assets.steps.external.pooled import POOLED_CLOCK, is_pooled
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import State, Workspace
from histo_assets.store.digests import digest
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study

if TYPE_CHECKING:
    from histo_assets.api.tile_scoring import TiledSlide

_STALLED_AFTER_S = 24 * 3600


def scoring_step(cohort: Cohort) -> Step:
    names = [name for name in cohort.settings.clocks if not name.endswith(CLOCK_SUFFIX)]
    deps = tuple(sorted({POOLED_CLOCK if is_pooled(name) else "clock" for name in names}))
    return Step(
        cohort.scoring_step,
        "external",
        f"Each slide of the cohort {cohort.name}, with its age, interval and status under each clock.",
        build=partial(_score, cohort),
        scope=cohort.scope,
        deps=deps,
        # Only the clocks that the cohort names count, and its settings have those.
        shares=dict.fromkeys(deps, lambda *_: None),
        settings=partial(_settings, cohort),
        batch_size=40,
        runs_a_model=True,
        is_scheduled=True,
        kinds=frozenset({"pytorch"}),
    )


def due_slides(workspace: Workspace, cohort: Cohort) -> list[str]:
    """New or changed slides that have arrived whole. A bad slide is not tried again until it changes."""
    step, arrivals = workspace.steps[cohort.scoring_step], cohort.contents(workspace).arrivals
    at_fault = {key for key, s in workspace.stamps(step.name, State.FAILED).items() if "status" in s.facts}
    return [
        key
        for key in workspace.keys(step.scope)
        if workspace.state(step, key) not in (State.FRESH, State.WAITING)
        and key not in at_fault
        and not _is_half_copied(arrivals[key])
    ]


def _is_half_copied(arrival: Arrival) -> bool:
    """A copy can pause. After a day it is let through, so that it fails in sight."""
    from histo_assets.slides.opening import open_slide

    try:
        open_slide(arrival.file.path, arrival.file.mpp).close()
    except SlideError as error:
        return error.status is SlideStatus.TRUNCATED and arrival.quiet_seconds < _STALLED_AFTER_S
    return False


def _settings(cohort: Cohort, workspace: Workspace, key: str) -> object:
    clocks, covariates = workspace.remember(("clock inputs", cohort.slug), lambda: _inputs(cohort, workspace))
    arrival = cohort.contents(workspace).arrivals.get(key)
    slide = arrival and [arrival.signature, arrival.file.mpp, covariates.get(arrival.file.slide_id)]
    return [slide, clocks, _sampling(cohort, workspace), cohort.settings.age_maps]


def _inputs(cohort: Cohort, workspace: Workspace) -> tuple[object, dict[str, list]]:
    """The clocks' versions, and each slide's values of the covariates that they use."""
    try:
        clocks = cohort.clocks(workspace)
    except HistoError as error:
        return str(error), {}
    used = sorted({name for clock in clocks.values() for name in clock.card.covariate_levels})
    rows = cohort.contents(workspace).metadata.select("slide_id", *used).rows() if used else []
    return {name: clock.version for name, clock in clocks.items()}, {row[0]: list(row[1:]) for row in rows}


def _sampling(cohort: Cohort, workspace: Workspace) -> object:
    return cohort.settings.tolerance and [cohort.settings.tolerance, workspace.study.clock.seed]


def _score(cohort: Cohort, work: Work) -> None:
    from histo_assets.api.tile_scoring import TiledSlide
    from histo_assets.encoders.tile_features import read_embedding
    from histo_assets.slides.opening import open_slide

    workspace = work.workspace
    contents, clocks = cohort.contents(workspace), cohort.clocks(workspace)
    if contents.fault:
        raise HistoError(contents.fault)
    if work.key not in contents.arrivals:
        raise SlideError(SlideStatus.MISSING_FILE, "the cohort no longer has this slide")
    file, slugs = contents.arrivals[work.key].file, tissue_slugs(clocks)
    row = metadata_row(file.slide_id, contents.metadata)
    by_recipe: dict[str, dict[str, Clock]] = {}
    for name, clock in clocks.items():
        by_recipe.setdefault(digest(slide_recipe(clock).model_dump()), {})[name] = clock

    scores = []
    with open_slide(file.path, file.mpp) as slide:
        for recipe_id, group in by_recipe.items():
            recipe, sampling = slide_recipe(next(iter(group.values()))), _sampling(cohort, workspace)
            sample = sampling and [sampling, [clock.version for clock in group.values()]]
            content = " ".join(str(workspace.file_digest(own)) for own in (file.path, *file.companions()))
            tiles_id = digest([content, file.mpp, recipe_id, sample])
            tiled = TiledSlide(slide, row, recipe, work.output(suffix := f".{tiles_id[:12]}.h5"))
            if (earlier := workspace.artifact(work.step, work.key).path(suffix)).exists():
                # A refitted clock costs no embedding.
                shutil.copyfile(earlier, tiled.tile_file)
            else:
                _embed(tiled, list(group.values()), cohort.settings.tolerance, workspace.study)
            for name, clock in group.items():
                covariates = [row[covariate][0] for covariate in clock.card.covariate_levels]
                score = tiled.score(clock).with_columns(
                    score_id=pl.lit(digest([file.slide_id, tiles_id, name, clock.version, covariates])),
                    clock=pl.lit(name),
                    training_tissues=pl.lit(clock.card.training_tissues),
                    encoder=pl.lit(recipe.encoder.name),
                    recipe_id=pl.lit(recipe_id),
                    features=pl.Series([read_embedding(tiled.tile_file).mean.tolist()]),
                )
                scores.append(score)
                if cohort.settings.age_maps:
                    tiled.write_maps(
                        clock, partial(lambda slug, end: work.output(f".{slug}{end}"), slugs[name])
                    )
    for score in scores:
        record(workspace, cohort, score)
    work.write_table(pl.concat(scores).select("score_id"))
    work.facts |= {
        "n_tiles": scores[0]["n_tiles"][0],
        "clocks": ", ".join(f"{s['clock'][0]} {s['clock_version'][0]}: {s['status'][0]}" for s in scores),
    }


def _embed(tiled: "TiledSlide", clocks: list[Clock], tolerance: float | None, study: Study) -> None:
    from histo_assets.api.tile_scoring import encoder_for

    encoder = encoder_for(
        clocks[0], study.embedding.device, study.embedding.precision, partial(named_spec, study)
    )
    tiled.embed(encoder, clocks, tolerance, study.clock.seed)
