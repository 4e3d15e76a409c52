"""A backfill's partitions are fixed at its launch, when a new study's tissues are not yet known."""

import dagster as dg

from histo_assets.defs.resources import StudyResource
from histo_assets.defs.running import Runner
from histo_assets.engine.step import STUDY, Step
from histo_assets.engine.workspace import Workspace
from histo_assets.slides.steps import SLIDE


def build_new_partitions(
    context: dg.AssetExecutionContext, study: StudyResource, workspace: Workspace, step: Step
) -> Workspace:
    """Before a backfill's whole-study step: what is due of the chosen assets that it reads."""
    instance, naming, steps = context.instance, study.naming, workspace.steps
    backfill = instance.get_backfill(context.run.tags.get("dagster/backfill", ""))
    if step.scope is not STUDY or not backfill:
        return workspace
    upstream = set(step.all_deps)
    for later in reversed(steps.values()):
        if later.name in upstream and later.scope is not STUDY:
            upstream.update(later.all_deps)
    in_this_run = [steps[name] for name in steps if naming.key(name) in (context.run.asset_selection or ())]
    # Its batches would wait for the model pool, which this run would hold.
    may_run_models = not any(other.runs_a_model for other in in_this_run)
    names = {
        name
        for name in upstream.intersection(map(naming.step_name, backfill.asset_selection or ()))
        if steps[name].scope not in (STUDY, SLIDE) and (may_run_models or not steps[name].runs_a_model)
    }
    return Runner(instance, study, workspace, names, context.run).run().workspace if names else workspace
