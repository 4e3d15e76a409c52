"""The slide x feature matrix of the whole study, which also decides which tissues get a clock."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
import xxhash

from histo_assets.clocks.controls import with_controls
from histo_assets.clocks.looks import LOOK_COLUMNS
from histo_assets.clocks.tissues import choose_training
from histo_assets.encoders.steps.named import encoder_keys
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.stats.folds import DONOR_GROUP, donor_groups
from histo_assets.store.digests import digest
from histo_assets.store.features import SlideFeatures, read_h5ad, write_h5ad
from histo_assets.store.names import safe_key, tissue_slugs
from histo_assets.study import Study
from histo_assets.tables.feature_folders import feature_files, parts_of
from histo_assets.tables.feature_sets import read_feature_files
from histo_assets.tables.matching import match, respell

_IMPORTED, _POOLED = "imported", "pooled_features"


def clock_features(study: Study) -> str:
    """The name of the step whose features the clocks use."""
    return f"slide_features/{_IMPORTED if study.inputs.features else next(iter(encoder_keys(study)))}"


def tissue_names(workspace: Workspace) -> dict[str, str]:
    """By slug, the tissues that can have a clock."""
    stamp = workspace.stamp(workspace.steps[clock_features(workspace.study)])
    return stamp.details.get("tissues", {}) if stamp and not stamp.error else {}


def tissue_digests(workspace: Workspace, slugs: list[str]) -> object:
    """These tissues' share of the clocks' features, for a step that pools them."""
    stamp = workspace.stamp(workspace.steps[clock_features(workspace.study)])
    return stamp and stamp.parts and [stamp.parts[slug] for slug in slugs]


def tissue_name(task: Task) -> str:
    if (tissue := tissue_names(task.workspace).get(task.key)) is None:
        raise HistoError("this tissue no longer has enough donors for a clock")
    return tissue


TISSUE = Scope("tissue", lambda workspace: list(tissue_names(workspace)))


def slide_feature_steps(study: Study) -> list[Step]:
    step = partial(
        Step,
        group="cohort",
        version=3,
        reading="`tissues` lists those with enough donors for a clock, and `notes` the others.",
        description="Slides x features as AnnData, with the cohort's columns in `obs`.",
        settings=lambda workspace, _: [
            [_feature_digest(workspace, path) for path in study.inputs.features],
            study.clock.model_dump(include={"covariates", "min_donors", "folds", "seed", "controls"}),
        ],
    )
    tables = ("cohort", "slides") if study.clock.controls else ("cohort",)
    if study.inputs.features:
        pooling = [_pooling_step(study)] if any(path.is_dir() for path in study.inputs.features) else []
        deps = (*tables, "raw_slides", *(own.name for own in pooling))
        return [*pooling, step(f"slide_features/{_IMPORTED}", build=_import, deps=deps)]
    return [
        step(
            f"slide_features/{key}",
            build=partial(_gather, f"features/{key}"),
            deps=(*tables, f"features/{key}"),
            # A new encoder's first matrix takes the place of the old encoder's.
            predecessor_read=partial(_slides_last_used, f"features/{key}") if not at else None,
        )
        for at, key in enumerate(encoder_keys(study))
    ]


def read_slide_features(task: Task, step_name: str | None = None) -> SlideFeatures:
    """The clocks' features, or those of the named step, read once for all the tissues of a run."""
    path = task.input(step_name or clock_features(task.workspace.study), ".h5ad")
    return task.workspace.remember(path, lambda: read_h5ad(path))


def _slides_last_used(source: str, workspace: Workspace) -> dict[str, list[str]]:
    return {source: [safe_key(slide_id) for slide_id in workspace.inputs.last_used.folders]}


def _feature_digest(workspace: Workspace, path: Path) -> object:
    """A folder goes by its files' sizes and times, since hashing them would take as long as pooling them."""
    if not path.is_dir():
        return workspace.file_digest(path)
    return workspace.remember(("feature folder", path), lambda: _folder_digest(path))


def _folder_digest(path: Path) -> str:
    try:
        stats = {name: [part.stat() for part in parts_of(file)] for name, file in feature_files(path).items()}
        return digest({name: [(s.st_size, s.st_mtime_ns) for s in own] for name, own in stats.items()})
    except (HistoError, OSError) as error:
        return str(error)


def _pooling_step(study: Study) -> Step:
    """Apart from the cohort, so that an edit to the metadata reads no tile again."""

    def pool(task: Task) -> None:
        features = read_feature_files(study.inputs.features)
        write_h5ad(features, task.output(".h5ad"))
        task.details |= {"n_slides": len(features.obs), "notes": list(features.notes)}

    return Step(
        _POOLED,
        "sources",
        "The mean of each slide's tile features, from a folder of another tool's files.",
        build=pool,
        settings=lambda workspace, _: [_feature_digest(workspace, path) for path in study.inputs.features],
    )


def _import(task: Task) -> None:
    metadata = task.read_table("raw_slides")
    if _POOLED in task.step.deps:
        features = read_h5ad(task.input(_POOLED, ".h5ad"))
    else:
        features = read_feature_files(task.workspace.study.inputs.features)
    features = respell(features, metadata)
    task.details["notes"] = [*match(features.slide_ids, metadata).describe(), *features.notes]
    _write(
        task,
        replace(
            features,
            obs=features.obs.select(
                "slide_id", "^(n_tiles|max_tiles|scanner|is_synthetic|feature_source)$", LOOK_COLUMNS
            ),
        ),
    )


def _gather(source: str, task: Task) -> None:
    from histo_assets.encoders.tile_features import read_embedding, stack_embeddings

    slides, files = task.workspace.inputs.slide_files, task.workspace.files(source, ".h5")
    _write(
        task, stack_embeddings({slides[key].slide_id: read_embedding(path) for key, path in files.items()})
    )
    if task.step.name == clock_features(task.workspace.study):
        task.workspace.inputs.last_used.record(slides[key] for key in files)


def _write(task: Task, features: SlideFeatures) -> None:
    # With the slides that the cohort leaves out, for quality control to list.
    task.output(".offered.json").write_text(json.dumps(features.slide_ids))
    rows = task.read_table("cohort").join(features.obs, on="slide_id").sort("slide_id")
    if controls := task.workspace.study.clock.controls:
        rows = with_controls(rows, task.read_table("slides"), controls)
    training = choose_training(features, rows, task.workspace.study.clock)
    features = replace(features.take(rows["slide_id"].to_list()), obs=training.rows)
    write_h5ad(features, task.output(".h5ad"))
    slugs = tissue_slugs(usable := training.usable)
    task.parts = {slugs[tissue]: _tissue_digest(features, of_tissue) for tissue, of_tissue in usable.items()}
    task.details |= {
        "n_slides": len(rows),
        "n_features": len(features.names),
        "tissues": {slug: tissue for tissue, slug in slugs.items()},
        "notes": task.details.get("notes", []) + training.notes,
    }


def _tissue_digest(features: SlideFeatures, rows: pl.DataFrame) -> str:
    values = features.take(rows["slide_id"].to_list()).values
    recipe = features.recipe and features.recipe.model_dump()
    if donor_groups(rows).equals(rows["donor_id"]):
        # Slides that are shared in another tissue change nothing here.
        rows = rows.drop(DONOR_GROUP, strict=False)
    return digest([rows.rows(), features.names, recipe, xxhash.xxh3_128_hexdigest(values.tobytes())])
