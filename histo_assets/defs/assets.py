"""Steps as assets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar

import dagster as dg

from histo_assets.defs.checks import check_results, check_specs, freshness_result
from histo_assets.defs.columns import table_schema
from histo_assets.defs.descriptions import describe, whereabouts
from histo_assets.defs.kubernetes import op_options
from histo_assets.defs.metadata import outcome_metadata
from histo_assets.defs.naming import Naming
from histo_assets.defs.pictures import Pictures
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.building import Outcome
from histo_assets.engine.step import STUDY, WHOLE, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.slides.steps import SLIDE
from histo_assets.store.digests import digest
from histo_assets.studies.batches import build_batch
from histo_assets.study import Study

MODEL_POOL = "model"

on_partition_done: ContextVar[Callable[[list[Outcome]], None]] = ContextVar("done", default=lambda _: None)
"""Lets a caller in the same process follow the progress within a run."""


Prepare = Callable[[dg.AssetExecutionContext, StudyResource, Workspace, Step], Workspace]


def step_assets(
    study: Study, steps: Sequence[Step], naming: Naming, prepare: Prepare | None = None
) -> list[dg.AssetsDefinition]:
    passes: dict[str, list[Step]] = {}
    for step in steps:
        passes.setdefault(step.shared_pass or step.name.replace("/", "__"), []).append(step)
    by_name = {step.name: step for step in steps}

    def asset(name: str, members: list[Step]) -> dg.AssetsDefinition:
        first = members[0]
        return dg.multi_asset(
            name=name,
            specs=[_spec(step, by_name, naming) for step in members],
            check_specs=[spec for step in members for spec in check_specs(step, naming.key(step.name))],
            can_subset=True,
            backfill_policy=None if first.scope is STUDY else dg.BackfillPolicy.multi_run(first.batch_size),
            pool=MODEL_POOL if first.runs_a_model else None,
            **op_options(study, first),
        )(compute)

    def compute(context: dg.AssetExecutionContext, study: StudyResource) -> Iterator:
        workspace = study.workspace()
        chosen = context.selected_asset_keys or {key.asset_key for key in context.selected_asset_check_keys}
        try:
            # study.toml may have changed since the definitions were loaded.
            steps = [workspace.step(naming.step_name(key)) for key in sorted(chosen)]
            if prepare and context.selected_asset_keys:
                workspace = prepare(context, study, workspace, steps[0])
        except HistoError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        if context.selected_asset_keys:
            yield from _materialise(context, workspace, steps, naming, force=study.recompute)
            return
        for step in steps:
            key = naming.key(step.name)
            results = [*check_results(workspace, step, key), freshness_result(workspace, step, key)]
            yield from _selected(context, results)

    return [asset(name, members) for name, members in passes.items()]


def _lineage(step: Step, steps: Mapping[str, Step]) -> list[Step]:
    """A backfill waits only for partitions that it knows, so whole-study steps also name their makers."""
    found = [steps[name] for name in step.all_deps]
    for upstream in found if step.scope is STUDY else ():
        if upstream.scope not in (STUDY, SLIDE):
            found += [steps[name] for name in upstream.all_deps]
    direct = len(step.all_deps)
    makers = (upstream for upstream in found[direct:] if upstream.scope is STUDY)
    return list({upstream.name: upstream for upstream in (*found[:direct], *makers)}.values())


def _spec(step: Step, steps: Mapping[str, Step], naming: Naming) -> dg.AssetSpec:
    def dep(upstream: Step) -> dg.AssetDep:
        # Between two kinds of partition, Dagster would look for equal keys.
        is_across = STUDY not in (step.scope, upstream.scope) and step.scope is not upstream.scope
        mapping = dg.AllPartitionMapping() if is_across else None
        return dg.AssetDep(naming.key(upstream.name), partition_mapping=mapping)

    columns = {"dagster/column_schema": table_schema(step.schema)} if step.schema else {}
    return dg.AssetSpec(
        naming.key(step.name),
        deps=list(map(dep, _lineage(step, steps))),
        description=describe(step),
        group_name=step.group,
        code_version=str(step.version),
        partitions_def=naming.partitions(step.scope),
        kinds=set(step.kinds),
        skippable=True,
        metadata=whereabouts(step) | columns,
    )


def _materialise(
    context: dg.AssetExecutionContext, workspace: Workspace, steps: list[Step], naming: Naming, *, force: bool
) -> Iterator:
    """A result marks every partition of the run as done, and gives them all one data version.

    So each partition reports alone, as it ends, unless a result must let the run's next step start.
    """
    keys = [WHOLE] if steps[0].scope is STUDY else context.partition_keys
    is_live = steps[0].scope is not STUDY and len(context.job_def.nodes) == 1
    pictures, outcomes = Pictures(workspace), []

    def metadata(outcome: Outcome) -> dict:
        return outcome_metadata(outcome) | pictures.of(outcome)

    def event(outcome: Outcome) -> dg.AssetObservation | dg.AssetMaterialization:
        key, partition = naming.key(outcome.step.name), outcome.key or None
        # A recompute that fails keeps the good result, so its partition must not show as failed.
        if outcome.stamp.error and not (force and workspace.state(outcome.step, outcome.key) is State.FRESH):
            return dg.AssetObservation(key, partition=partition, metadata=metadata(outcome))
        version = {"dagster/data_version": outcome.stamp.fingerprint}
        return dg.AssetMaterialization(key, partition=partition, metadata=metadata(outcome), tags=version)

    for done in build_batch(workspace, steps, keys, force=force):
        outcomes += done
        on_partition_done.get()(done)
        yield from map(event, done if is_live else ())
    failed = [outcome for outcome in outcomes if outcome.stamp.error]
    if failed and not is_live:
        yield from map(event, outcomes)
    elif not is_live:
        for step in steps:
            of_step = [outcome for outcome in outcomes if outcome.step.name == step.name]
            for outcome in of_step:
                context.add_asset_metadata(metadata(outcome), naming.key(step.name), outcome.key or None)
            first, *others = (outcome.stamp.fingerprint for outcome in of_step)
            version = dg.DataVersion(digest([first, *others]) if others else first)
            yield dg.MaterializeResult(asset_key=naming.key(step.name), data_version=version)
    for step in steps:
        yield from _selected(context, check_results(workspace, step, naming.key(step.name)))
    if failed:
        reasons = [f"{outcome.key or outcome.step.name} ({outcome.stamp.error})" for outcome in failed]
        raise dg.Failure(
            f"{len(failed)} of {len(outcomes)} failed: {first_few(reasons)}", allow_retries=False
        )


def _selected(
    context: dg.AssetExecutionContext, results: Iterable[dg.AssetCheckResult]
) -> Iterator[dg.AssetCheckResult]:
    wanted = {(key.asset_key, key.name) for key in context.selected_asset_check_keys}
    return (result for result in results if (result.asset_key, result.check_name) in wanted)
