"""Named jobs for the common intents."""

import dagster as dg

from histo_assets.defs.assets import asset_key
from histo_assets.steps.step import Step


def study_jobs(steps: list[Step]) -> list:
    tables = [asset_key(step.name) for step in steps if step.group in ("sources", "staging")]
    return [dg.define_asset_job("read_tables", tables, description="Reads the study's tables.")]
