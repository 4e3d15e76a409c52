"""The slide x feature matrix of the whole study, which also decides which tissues get a clock."""

import json
from dataclasses import replace
from functools import partial

import polars as pl
import xxhash

from histo_assets.clocks.cohorts import split_by_tissue
from histo_assets.clocks.folds import DONOR_GROUP, donor_groups
from histo_assets.clocks.leaks import without_leaks
from histo_assets.errors import HistoError
from histo_assets.sources.feature_sets import read_feature_files
from histo_assets.sources.matching import match, respell
from histo_assets.steps.encoders import encoder_keys
from histo_assets.steps.step import Scope, Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.digests import digest
from histo_assets.store.features import SlideFeatures, read_h5ad, write_h5ad
from histo_assets.store.names import safe_key, tissue_slugs
from histo_assets.study import Study

_IMPORTED = "imported"


def clock_features(study: Study) -> str:
    """The name of the step whose features the clocks use."""
    return f"slide_features/{_IMPORTED if study.inputs.features else next(iter(encoder_keys(study)))}"


def tissue_names(workspace: Workspace) -> dict[str, str]:
    """By slug, the tissues that can have a clock."""
    stamp = workspace.stamp(workspace.steps[clock_features(workspace.study)])
    return stamp.facts.get("tissues", {}) if stamp and not stamp.error else {}


def tissue_digests(workspace: Workspace, slugs: list[str]) -> object:
    """These tissues' share of the clocks' features, for a step that pools them."""
    stamp = workspace.stamp(workspace.steps[clock_features(workspace.study)])
    return stamp and stamp.parts and [stamp.parts[slug] for slug in slugs]


def tissue_name(work: Work) -> str:
    if (tissue := tissue_names(work.workspace).get(work.key)) is None:
        raise HistoError("this tissue no longer has enough donors for a clock")
    return tissue


TISSUE = Scope("tissue", lambda workspace: list(tissue_names(workspace)))


def slide_feature_steps(study: Study) -> list[Step]:
    step = partial(
        Step,
        group="cohort",
        version=2,
        description="Slides x features as AnnData, with the cohort's columns in `obs`.",
        settings=lambda workspace, _: [
            [workspace.file_digest(path) for path in study.inputs.features],
            study.clock.model_dump(include={"covariates", "min_donors", "folds", "seed"}),
        ],
    )
    if study.inputs.features:
        return [step(f"slide_features/{_IMPORTED}", build=_import, deps=("cohort", "raw_slides"))]
    return [
        step(
            f"slide_features/{key}",
            build=partial(_gather, f"features/{key}"),
            deps=("cohort", f"features/{key}"),
            # A new encoder's first matrix takes the place of the old encoder's.
            predecessor_read=partial(_slides_last_used, f"features/{key}") if not at else None,
        )
        for at, key in enumerate(encoder_keys(study))
    ]


def read_slide_features(work: Work, step_name: str | None = None) -> SlideFeatures:
    """The clocks' features, or those of the named step, read once for all the tissues of a run."""
    path = work.input(step_name or clock_features(work.workspace.study), ".h5ad")
    return work.workspace.remember(path, lambda: read_h5ad(path))


def _slides_last_used(source: str, workspace: Workspace) -> dict[str, list[str]]:
    return {source: [safe_key(slide_id) for slide_id in workspace.inputs.last_used.folders]}


def _import(work: Work) -> None:
    metadata = work.read_table("raw_slides")
    features = respell(read_feature_files(work.workspace.study.inputs.features), metadata)
    work.facts["notes"] = [*match(features.slide_ids, metadata).describe(), *features.notes]
    _write(work, replace(features, obs=features.obs.select("slide_id", "^(n_tiles|max_tiles)$")))


def _gather(source: str, work: Work) -> None:
    from histo_assets.encoders.tile_features import read_embedding, stack_embeddings

    slides, files = work.workspace.inputs.slide_files, work.workspace.files(source, ".h5")
    _write(
        work, stack_embeddings({slides[key].slide_id: read_embedding(path) for key, path in files.items()})
    )
    if work.step.name == clock_features(work.workspace.study):
        work.workspace.inputs.last_used.record(slides[key] for key in files)


def _write(work: Work, features: SlideFeatures) -> None:
    # With the slides that the cohort leaves out, for quality control to list.
    work.output(".offered.json").write_text(json.dumps(features.slide_ids))
    rows = work.read_table("cohort").join(features.obs, on="slide_id").sort("slide_id")
    rows, shared = without_leaks(features, rows)
    features = replace(features.take(rows["slide_id"].to_list()), obs=rows)
    write_h5ad(features, work.output(".h5ad"))
    usable, skipped = split_by_tissue(rows, work.workspace.study.clock)
    slugs = tissue_slugs(usable)
    work.parts = {slugs[tissue]: _tissue_digest(features, own) for tissue, own in usable.items()}
    work.facts |= {
        "n_slides": len(rows),
        "n_features": len(features.names),
        "tissues": {slug: tissue for tissue, slug in slugs.items()},
        "notes": work.facts.get("notes", [])
        + shared
        + [f"No clock for {name}: {why}" for name, why in skipped.items()],
    }


def _tissue_digest(features: SlideFeatures, rows: pl.DataFrame) -> str:
    values = features.take(rows["slide_id"].to_list()).values
    recipe = features.recipe and features.recipe.model_dump()
    if donor_groups(rows).equals(rows["donor_id"]):
        # Slides that are shared in another tissue change nothing here.
        rows = rows.drop(DONOR_GROUP, strict=False)
    return digest([rows.rows(), features.names, recipe, xxhash.xxh3_128_hexdigest(values.tobytes())])
