"""The scheduled step: one slide of one cohort, under each of the cohort's clocks."""

import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import (
    Expectation,
    apply_clock,
    check_features,
    clock_columns,
    metadata_row,
    slide_recipe,
)
from histo_assets.donors.steps import is_protected
from histo_assets.encoders.steps.named import loaded_once, named_spec
from histo_assets.engine.planning import is_due
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import DiskFullError, HistoError, SlideError, SlideStatus, TemporaryError
from histo_assets.external_cohorts.settings import is_clock_file
from histo_assets.external_cohorts.steps.cohorts import Cohort
from histo_assets.external_cohorts.steps.history import is_recorded, record
from histo_assets.external_cohorts.steps.report import cohort_maps
from histo_assets.pooled_clocks.steps import POOLED_CLOCK, is_pooled
from histo_assets.slides.files import SlideFile
from histo_assets.stats.intervals import COVERAGE
from histo_assets.store.digests import digest
from histo_assets.store.names import tissue_slugs
from histo_assets.tables.feature_folders import pool_files

if TYPE_CHECKING:
    from histo_assets.encoders.runtime import Encoder


def scoring_step(cohort: Cohort) -> Step:
    names = [name for name in cohort.settings.clocks if not is_clock_file(name)]
    deps = tuple(sorted({POOLED_CLOCK if is_pooled(name) else "clock" for name in names}))
    tolerance = cohort.settings.tolerance
    tiles = f"enough tiles for a sampling error within {tolerance:g} years" if tolerance else "every tile"
    source = "its features" if cohort.settings.features else f"{tiles} under each clock's own recipe"
    return Step(
        cohort.scoring_step,
        "external",
        f"Each slide of the cohort {cohort.name}, with its age, interval and status under each clock.",
        build=partial(_score, cohort),
        scope=cohort.scope,
        deps=deps,
        # Only the clocks that the cohort names count, and its settings have those.
        parts_read=dict.fromkeys(deps, lambda *_: None),
        settings=partial(_settings, cohort),
        batch_size=40,
        runs_a_model=not cohort.settings.features,
        is_scheduled=True,
        kinds=frozenset({"python" if cohort.settings.features else "pytorch"}),
        report_part=partial(cohort_maps, cohort),
        methods=(
            f"The cohort {cohort.name} was scored from {source}, with {COVERAGE:.0%} conformal intervals.",
        ),
    )


def due_slides(workspace: Workspace, cohort: Cohort) -> list[str]:
    """New or changed slides that have arrived whole. A bad slide is not tried again until it changes."""
    step = workspace.steps[cohort.scoring_step]
    return [key for key in workspace.keys(step.scope) if is_due(workspace, step, key, is_asked_for=False)]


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


def _score(cohort: Cohort, task: Task) -> None:
    workspace = task.workspace
    contents, clocks = cohort.contents(workspace), cohort.clocks(workspace)
    if contents.fault:
        raise HistoError(contents.fault)
    if task.key not in contents.arrivals:
        raise SlideError(SlideStatus.MISSING_FILE, "the cohort no longer has this slide")
    if task.key not in workspace.keys(cohort.scope):
        raise TemporaryError("this slide is still being copied, and waits")
    file = contents.arrivals[task.key].file
    score = _score_features if cohort.settings.features else _score_slide
    scores = score(cohort, task, file, metadata_row(file.slide_id, contents.metadata), clocks)
    task.write_table(pl.concat(scores).select("score_id"))
    task.details |= {
        "n_tiles": scores[0]["n_tiles"][0],
        "clocks": ", ".join(f"{s['clock'][0]} {s['clock_version'][0]}: {s['status'][0]}" for s in scores),
    }
    if not is_protected(workspace):
        task.details["ages"] = pl.concat(scores).select("clock", "predicted_age", "lower", "upper").to_dicts()


def _labelled(
    score: pl.DataFrame, score_id: str, name: str, clock: Clock, values: np.ndarray
) -> pl.DataFrame:
    """With all that the history keeps."""
    card = clock.card
    return score.with_columns(
        score_id=pl.lit(score_id),
        clock=pl.lit(name),
        training_tissues=pl.lit(card.training_tissues),
        encoder=pl.lit(card.recipe.encoder.name if card.recipe else card.feature_source or "imported"),
        recipe_id=pl.lit(digest(card.recipe.model_dump() if card.recipe else card.feature_names)),
        expectation=pl.lit(Expectation.of(card).model_dump_json()),
        features=pl.Series([values.tolist()]),
    )


def _score_features(
    cohort: Cohort, task: Task, file: SlideFile, row: pl.DataFrame, clocks: dict[str, Clock]
) -> list[pl.DataFrame]:
    from histo_assets.age_maps.from_features import write_feature_maps

    table, scores = cohort.contents(task.workspace).table, []
    features = table.take([file.slide_id]) if table else pool_files({file.slide_id: file.path}, file.path)
    for name, clock in clocks.items():
        check_features(clock, features)
        values = features.values[0, columns := clock_columns(clock, features)]
        score_id = digest([file.slide_id, values.tolist(), name, clock.version, _covariates(row, clock)])
        scores.append(_labelled(apply_clock(clock, features, row), score_id, name, clock, values))
        record(task.workspace, cohort, scores[-1])
        if cohort.settings.age_maps and not table:
            with_mpp = row.with_columns(mpp=pl.lit(file.mpp, pl.Float64))
            write_feature_maps(clock, file.path, with_mpp, columns, partial(_map_file, task, clocks, name))
    return scores


def _map_file(task: Task, clocks: dict[str, Clock], name: str, ending: str) -> Path:
    return task.output(f".{tissue_slugs(clocks)[name]}{ending}")


def _score_slide(
    cohort: Cohort, task: Task, file: SlideFile, row: pl.DataFrame, clocks: dict[str, Clock]
) -> list[pl.DataFrame]:
    from histo_assets.encoders.tile_features import read_embedding
    from histo_assets.external_cohorts.tile_scoring import TiledSlide
    from histo_assets.slides.opening import open_slide

    workspace = task.workspace
    by_recipe: dict[str, dict[str, Clock]] = {}
    for name, clock in clocks.items():
        by_recipe.setdefault(digest(slide_recipe(clock).model_dump()), {})[name] = clock

    scores, unloadable = [], _unloadable(workspace, by_recipe)
    with open_slide(file.path, file.mpp) as slide:
        for recipe_id, group in by_recipe.items():
            recipe, sampling = slide_recipe(next(iter(group.values()))), _sampling(cohort, workspace)
            sample = sampling and [sampling, [clock.version for clock in group.values()]]
            content = " ".join(str(workspace.file_digest(part)) for part in (file.path, *file.companions()))
            tiles_id = digest([content, file.mpp, recipe_id, sample])
            ids = {
                name: digest([file.slide_id, tiles_id, name, clock.version, _covariates(row, clock)])
                for name, clock in group.items()
            }
            earlier = workspace.artifact(task.step, task.key).path(suffix := f".{tiles_id[:12]}.h5")
            if unloadable and all(is_recorded(workspace, cohort, score_id) for score_id in ids.values()):
                continue
            if recipe_id in unloadable and not earlier.exists():
                continue
            tiled = TiledSlide(slide, row, recipe, task.output(suffix))
            if earlier.exists():
                # A refitted clock costs no embedding.
                shutil.copyfile(earlier, tiled.tile_file)
            else:
                encoder, seed = _encoder(workspace, recipe_id, group), workspace.study.clock.seed
                tiled.embed(encoder, list(group.values()), cohort.settings.tolerance, seed)
            values = read_embedding(tiled.tile_file).mean
            for name, clock in group.items():
                scores.append(_labelled(tiled.score(clock), ids[name], name, clock, values))
                if cohort.settings.age_maps:
                    tiled.write_maps(clock, partial(_map_file, task, clocks, name))
    for score in scores:
        record(workspace, cohort, score)
    if unloadable and len(scores) < len(clocks):
        raise next(iter(unloadable.values())).with_traceback(None)
    return scores


def _covariates(row: pl.DataFrame, clock: Clock) -> list:
    return [row[covariate][0] for covariate in clock.card.covariate_levels]


def _unloadable(workspace: Workspace, by_recipe: dict[str, dict[str, Clock]]) -> dict[str, HistoError]:
    """Among several encoders, one that will not load must not keep the others' scores back."""
    errors = {}
    for recipe_id, group in by_recipe.items() if len(by_recipe) > 1 else ():
        try:
            _encoder(workspace, recipe_id, group)
        except DiskFullError:
            raise
        except HistoError as error:
            errors[recipe_id] = error
    return errors


def _encoder(workspace: Workspace, recipe_id: str, group: dict[str, Clock]) -> Encoder:
    from histo_assets.external_cohorts.tile_scoring import encoder_for

    clock, embedding = next(iter(group.values())), workspace.study.embedding
    find = partial(named_spec, workspace.study)
    return loaded_once(
        workspace, recipe_id, lambda: encoder_for(clock, embedding.device, embedding.precision, find)
    )
