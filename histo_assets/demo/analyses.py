"""The full demo's share of: what age gaps mean."""

from histo_assets.demo.plan import DemoPlan


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    return {}
