"""The full demo's share of: external cohorts, and studies of the clocks themselves."""

from histo_assets.demo.plan import DemoPlan


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    return {}
