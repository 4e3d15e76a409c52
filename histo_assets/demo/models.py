"""The full demo's share of: fine-tuning, graph networks, text scores and the encoder leaderboard."""

from histo_assets.demo.plan import DemoPlan


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    return {}
