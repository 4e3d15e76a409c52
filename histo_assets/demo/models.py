"""The full demo's share of: fine-tuning, graph networks and the encoder leaderboard."""

from histo_assets.demo.plan import DemoPlan


def extend(plan: DemoPlan) -> dict:
    """Text scores stay off: PLIP's terms mean nothing on drawn tissue, and it is a 600 MB download."""
    fine_tune = {
        "base": "convnext_atto.d2_in1k",
        "slides_per_stratum": 2,
        "tiles_per_slide": 5,
        "validation_tiles_per_slide": 5,
        "epochs": 3,
        "batch_size": 16,
        "range_test_steps": 40,
    }
    graph = {"layers": [2], "widths": [16, 32], "dropouts": [0.1], "epochs": 20, "batch_size": 16, "maps": 6}
    return {"models": {"fine_tune": fine_tune, "graph": graph}}
