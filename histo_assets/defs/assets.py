"""Steps as assets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar

import dagster as dg

from histo_assets.clocks.steps.features import TISSUE
from histo_assets.defs.columns import table_schema
from histo_assets.defs.descriptions import describe, whereabouts
from histo_assets.defs.freshness import freshness_result, freshness_spec
from histo_assets.defs.kubernetes import op_options
from histo_assets.defs.metadata import check_results, outcome_metadata
from histo_assets.defs.partitions import partitions_of
from histo_assets.defs.pictures import Pictures
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.building import Outcome
from histo_assets.engine.step import STUDY, WHOLE, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.studies.batches import build_batch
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
    by_name = {step.name: step for step in steps}
    return [_asset(study, name, members, by_name) for name, members in passes.items()]


def _asset(settings: Study, name: str, steps: list[Step], others: Mapping[str, Step]) -> dg.AssetsDefinition:
    first = steps[0]

    @dg.multi_asset(
        name=name,
        specs=[_spec(step, others) for step in steps],
        check_specs=[spec for step in steps for spec in _check_specs(step)],
        can_subset=True,
        backfill_policy=None if first.scope is STUDY else dg.BackfillPolicy.multi_run(first.batch_size),
        pool=MODEL_POOL if first.runs_a_model else None,
        **op_options(settings, first),
    )
    def compute(context: dg.AssetExecutionContext, study: StudyResource) -> Iterator:
        workspace = study.workspace()
        try:
            # study.toml may have changed since the definitions were loaded.
            for key in context.selected_asset_keys | {k.asset_key for k in context.selected_asset_check_keys}:
                workspace.step(key.to_user_string())
        except HistoError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        if context.selected_asset_keys:
            yield from _materialise(context, workspace, force=study.recompute)
        else:
            yield from _check_alone(context, workspace)

    return compute


def _dep(step: Step, upstream: Step) -> dg.AssetDep:
    # Between two kinds of partition, Dagster would look for equal keys.
    is_across = STUDY not in (step.scope, upstream.scope) and step.scope is not upstream.scope
    return dg.AssetDep(
        asset_key(upstream.name), partition_mapping=dg.AllPartitionMapping() if is_across else None
    )


def _spec(step: Step, others: Mapping[str, Step]) -> dg.AssetSpec:
    columns = {"dagster/column_schema": table_schema(step.schema)} if step.schema else {}
    return dg.AssetSpec(
        asset_key(step.name),
        deps=[_dep(step, others[name]) for name in step.all_deps],
        description=describe(step),
        group_name=step.group,
        code_version=str(step.version),
        partitions_def=partitions_of(step.scope),
        kinds=set(step.kinds),
        skippable=True,
        metadata=whereabouts(step) | columns,
    )


def _check_specs(step: Step) -> list[dg.AssetCheckSpec]:
    key = asset_key(step.name)
    own = (dg.AssetCheckSpec(check.name, asset=key, description=check.description) for check in step.checks)
    return [*own, freshness_spec(step)]


def _materialise(context: dg.AssetExecutionContext, workspace: Workspace, *, force: bool) -> Iterator:
    """A result marks every partition of the run as done, so after a failure each reports alone.

    Slides do so anyway, as each ends. Metadata for a result costs a listing of all partitions for each one,
    and a result is needed only to let the next step of the same run start.
    """
    steps = [workspace.steps[key.to_user_string()] for key in sorted(context.selected_asset_keys)]
    keys = [WHOLE] if steps[0].scope is STUDY else context.partition_keys
    is_live = steps[0].scope not in (STUDY, TISSUE) and len(context.job_def.nodes) == 1
    pictures, outcomes = Pictures(workspace), []

    def metadata(outcome: Outcome) -> dict:
        return outcome_metadata(outcome) | pictures.of(outcome)

    def event(outcome: Outcome) -> dg.AssetObservation | dg.AssetMaterialization:
        # A recompute that fails keeps the good result, so its partition must not show as failed.
        is_kept = force and workspace.state(outcome.step, outcome.key) is State.FRESH
        kind = dg.AssetObservation if outcome.stamp.error and not is_kept else dg.AssetMaterialization
        return kind(asset_key(outcome.step.name), partition=outcome.key or None, metadata=metadata(outcome))

    for done in build_batch(workspace, steps, keys, force=force):
        outcomes += done
        on_partition_done.get()(done)
        yield from map(event, done if is_live else ())
    failed = [outcome for outcome in outcomes if outcome.stamp.error]
    if failed and not is_live:
        yield from map(event, outcomes)
    elif not is_live:
        for outcome in outcomes:
            context.add_asset_metadata(metadata(outcome), asset_key(outcome.step.name), outcome.key or None)
        yield from (dg.MaterializeResult(asset_key=key) for key in context.selected_asset_keys)
    yield from _selected(context, (result for o in outcomes for result in check_results(o.step, o.stamp)))
    if failed:
        reasons = [f"{outcome.key or outcome.step.name} ({outcome.stamp.error})" for outcome in failed]
        raise dg.Failure(
            f"{len(failed)} of {len(outcomes)} failed: {first_few(reasons)}", allow_retries=False
        )


def _check_alone(context: dg.AssetExecutionContext, workspace: Workspace) -> Iterator[dg.AssetCheckResult]:
    for name in {key.asset_key.to_user_string() for key in context.selected_asset_check_keys}:
        step = workspace.steps[name]
        stored = check_results(step, stamp) if step.checks and (stamp := workspace.stamp(step)) else []
        yield from _selected(context, [*stored, freshness_result(workspace, step)])


def _selected(
    context: dg.AssetExecutionContext, results: Iterable[dg.AssetCheckResult]
) -> Iterator[dg.AssetCheckResult]:
    wanted = {(key.asset_key, key.name) for key in context.selected_asset_check_keys}
    return (result for result in results if (result.asset_key, result.check_name) in wanted)
