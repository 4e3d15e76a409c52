"""Steps as assets."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import dagster as dg

from histo_assets.defs.columns import table_schema
from histo_assets.defs.descriptions import describe, whereabouts
from histo_assets.defs.kubernetes import op_options
from histo_assets.defs.metadata import check_results, outcome_metadata
from histo_assets.defs.partitions import partitions_of
from histo_assets.defs.pictures import Pictures
from histo_assets.defs.resources import StudyResource
from histo_assets.errors import first_few
from histo_assets.steps.batches import build_batch
from histo_assets.steps.building import Outcome
from histo_assets.steps.step import STUDY, WHOLE, Step
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study

MODEL_POOL = "model"

on_partition_done: ContextVar[Callable[[list[Outcome]], None]] = ContextVar("done", default=lambda _: None)
"""Lets a caller in the same process follow the progress within a run."""


def asset_key(step_name: str) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(step_name)


def step_assets(study: Study, steps: Sequence[Step]) -> list[dg.AssetsDefinition]:
    passes: dict[str, list[Step]] = {}
    for step in steps:
        passes.setdefault(step.shared_pass or step.name.replace("/", "__"), []).append(step)
    return [_asset(study, name, members) for name, members in passes.items()]


def _asset(settings: Study, name: str, steps: list[Step]) -> dg.AssetsDefinition:
    first = steps[0]

    @dg.multi_asset(
        name=name,
        specs=[_spec(step, is_optional=len(steps) > 1) for step in steps],
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=asset_key(step.name), description=check.description)
            for step in steps
            for check in step.checks
        ],
        can_subset=len(steps) > 1,
        backfill_policy=None if first.scope is STUDY else dg.BackfillPolicy.multi_run(first.batch_size),
        pool=MODEL_POOL if first.runs_a_model else None,
        **op_options(settings, first),
    )
    def compute(context: dg.AssetExecutionContext, study: StudyResource) -> Iterator:
        workspace = study.workspace()
        selected = [workspace.steps[key.to_user_string()] for key in sorted(context.selected_asset_keys)]
        outcomes: list[Outcome] = []
        keys = [WHOLE] if first.scope is STUDY else context.partition_keys
        for done in build_batch(workspace, selected, keys, force=study.recompute):
            outcomes += done
            on_partition_done.get()(done)
        yield from _report(context, workspace, outcomes)

    return compute


def _spec(step: Step, *, is_optional: bool) -> dg.AssetSpec:
    columns = {"dagster/column_schema": table_schema(step.schema)} if step.schema else {}
    return dg.AssetSpec(
        asset_key(step.name),
        deps=[asset_key(name) for name in step.all_deps],
        description=describe(step),
        group_name=step.group,
        code_version=str(step.version),
        partitions_def=partitions_of(step.scope),
        kinds=set(step.kinds),
        skippable=is_optional,
        metadata=whereabouts(step) | columns,
    )


def _report(context: dg.AssetExecutionContext, workspace: Workspace, outcomes: list[Outcome]) -> Iterator:
    """A normal result marks every partition of the run as done, so after a failure each reports alone."""
    failed = [outcome for outcome in outcomes if outcome.stamp.error]
    pictures = Pictures(workspace)
    for outcome in outcomes:
        key = asset_key(outcome.step.name)
        metadata = outcome_metadata(workspace, outcome) | pictures.of(outcome)
        if failed:
            event = dg.AssetObservation if outcome.stamp.error else dg.AssetMaterialization
            context.log_event(event(key, partition=outcome.key or None, metadata=metadata))
        else:
            context.add_asset_metadata(metadata, asset_key=key, partition_key=outcome.key or None)
    for key in () if failed else context.selected_asset_keys:
        yield dg.MaterializeResult(asset_key=key)
    for outcome in outcomes:
        yield from check_results(outcome)
    if failed:
        reasons = [f"{outcome.key or outcome.step.name} ({outcome.stamp.error})" for outcome in failed]
        raise dg.Failure(
            f"{len(failed)} of {len(outcomes)} failed: {first_few(reasons)}", allow_retries=False
        )
