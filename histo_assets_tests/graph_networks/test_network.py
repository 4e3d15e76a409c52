import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.demo.models import extend
from histo_assets.demo.study import add_settings
from histo_assets.encoders.tile_rows import read_narrowest
from histo_assets.errors import HistoError
from histo_assets.graph_networks.fitting import fit_organ
from histo_assets.graph_networks.network import Architecture, GraphNetwork, Training, tile_graph
from histo_assets.stats.folds import donor_folds
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.support import build_all

pytestmark = pytest.mark.slow

SMALL = Architecture(layers=2, width=16, dropout=0.1)
TRAINING = Training(epochs=30, batch_size=16, learning_rate=1e-2, gate="unbounded", seed=0, device="cpu")
GRID = np.argwhere(np.ones((8, 8)))


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1), st.floats(100, 900))
def test_edges_join_the_eight_neighbours_both_ways(cells, pitch):
    cells = np.array(sorted(cells))
    graph = tile_graph(np.zeros((len(cells), 1)), np.rint(cells * pitch), pitch)
    expected = np.argwhere(np.abs(cells[:, None] - cells).max(axis=2) == 1)
    assert sorted(graph.edges.T.tolist()) == expected.tolist()


@pytest.mark.parametrize("gate", ["unbounded", "sigmoid"])
def test_the_network_equals_its_formulas_in_any_order_of_tiles(gate):
    torch.manual_seed(0)
    features = np.random.default_rng(0).normal(0, 50, (64, 5)).astype(np.float32)
    graph, network = tile_graph(features, GRID, 1), GraphNetwork(5, SMALL, gate).eval()
    nodes, outputs = torch.tensor(features), []
    adjacency = torch.tensor(np.abs(GRID[:, None] - GRID).max(axis=2) <= 1).float()
    scale = adjacency.sum(dim=0).rsqrt()
    for layer, norm in zip(network.convolutions, network.norms, strict=True):
        mixed = (scale[:, None] * adjacency * scale) @ nodes @ layer.lin.weight.T + layer.bias
        outputs.append(nodes := norm(mixed).relu())
    joined = torch.hstack(outputs)
    expected = network.output(network.gate(joined).softmax(dim=0).T @ joined)

    ages, attention = network([graph, tile_graph(features[::-1].copy(), GRID[::-1], 1)])

    torch.testing.assert_close(ages, expected.ravel().repeat(2), atol=1e-4, rtol=1e-4)
    assert (attention.max() / attention.min() <= np.e) == (gate == "sigmoid")


@pytest.fixture(scope="module")
def planted(finished_demo):
    """The demo's liver tiles in a 3 x 3 region of each slide, among muscle tiles of random donors."""
    workspace, rng = open_workspace(finished_demo), np.random.default_rng(0)
    tiles = {
        key: read_narrowest(path)[0] for key, path in workspace.files("features/resnet18", ".h5").items()
    }
    cohort = workspace.read_table("cohort").sort("slide_id")
    others = np.vstack([tiles[key] for key in cohort.filter(tissue="Muscle - Skeletal")["slide_id"]])
    rows, graphs, regions = cohort.filter(tissue="Liver"), [], {}
    for key in rows["slide_id"]:
        regions[key] = (np.abs(GRID - rng.integers(1, 7, 2)) <= 1).all(axis=1)
        features = rng.choice(others, len(GRID))
        features[regions[key]] = rng.choice(tiles[key], 9, replace=False)
        graphs.append(tile_graph(features, GRID, 1))
    return rows, graphs, regions


def fit(rows, graphs):
    means = np.stack([graph.features.mean(axis=0, dtype=float) for graph in graphs])
    return fit_organ(graphs.__getitem__, means, rows, [SMALL], TRAINING)


def test_attention_finds_a_planted_region(planted):
    rows, graphs, regions = planted
    result = fit(rows, graphs)
    maps = result.attention.partition_by("slide_id", as_dict=True)
    shares = [own["attention"].to_numpy()[regions[key]].sum() for (key,), own in maps.items()]
    errors = dict(result.metrics.select("model", "mae_years").rows())
    assert np.mean(shares) > 3 * 9 / 64
    assert errors["graph_network"] < 0.75 * errors["mean_age"]


def test_held_out_ages_never_reach_training(planted):
    rows, graphs, _ = planted
    rows, graphs = rows.head(30), graphs[:30]
    is_held_out = donor_folds(rows["donor_id"], 5, 0) == 0
    changed = rows.with_columns(age=rows["age"] + 20 * is_held_out)
    first, second = (fit(own, graphs).predictions for own in (rows, changed))
    assert first["predicted_age"].equals(second["predicted_age"])
    with pytest.raises(HistoError, match="too few donors"):
        fit(rows.head(4), graphs[:4])


def test_on_the_demo_it_beats_guessing_the_mean(demo_copy):
    add_settings(
        demo_copy, {"models": {"graph": extend(None)["models"]["graph"] | {"widths": [16], "maps": 2}}}
    )
    build_all(demo_copy, "graph_attention")
    workspace = open_workspace(demo_copy)
    errors = workspace.read_table("graph_network").pivot("model", index="organ", values="mae_years")
    assert errors["organ"].sort().to_list() == ["Liver", "Lung", "Muscle"]
    assert errors.select(pl.col("graph_network") < 0.75 * pl.col("mean_age")).to_series().all()
    assert len(workspace.files("graph_attention", ".svg")) == 3

    add_settings(demo_copy, {"exclude": {"slides": {"DEMO-001-0226": "folded"}}})
    built = build_all(demo_copy, "graph_network")
    assert [key for name, key in built if name == "graph_network"] == ["lung"]
