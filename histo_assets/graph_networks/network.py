"""Age from the graph of a slide's tiles: GCN blocks, jumping knowledge and attention pooling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn

_REACH = 1.7
"""In grid steps: past a diagonal neighbour at 1.41, and short of the next tile but one."""


@dataclass(frozen=True)
class TileGraph:
    features: np.ndarray
    coords: np.ndarray
    edges: np.ndarray


Graphs = Callable[[int], TileGraph]
"""By row number. An organ's graphs may not fit in memory together."""


@dataclass(frozen=True)
class Architecture:
    layers: int
    width: int
    dropout: float


def tile_graph(features: np.ndarray, coords: np.ndarray, pitch: np.ndarray | float) -> TileGraph:
    """Each tile is joined to its eight neighbours, in both directions."""
    pairs = KDTree(coords / pitch).query_pairs(_REACH, output_type="ndarray")
    pairs = pairs[np.lexsort(pairs.T)]
    return TileGraph(features, coords, np.vstack([pairs, pairs[:, ::-1]]).T.astype(np.int64))


class Convolution(nn.Module):
    """Kipf and Welling's: each tile's mean with its neighbours, through a linear layer."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.lin, self.bias = nn.Linear(n_in, n_out, bias=False), nn.Parameter(torch.zeros(n_out))
        nn.init.xavier_uniform_(self.lin.weight)

    def forward(self, nodes: torch.Tensor, edges: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        own = self.lin(nodes)
        return (
            torch.zeros_like(own).index_add(0, edges[1], own.index_select(0, edges[0]) * weights) + self.bias
        )


class Norm(nn.Module):
    """Batch normalisation that also takes a batch of one tile."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.module = nn.BatchNorm1d(width)

    def forward(self, nodes: torch.Tensor) -> torch.Tensor:
        return self.module.train(self.training and len(nodes) > 1)(nodes)


class GraphNetwork(nn.Module):
    center: torch.Tensor
    scale: torch.Tensor
    age_moments: torch.Tensor

    def __init__(self, n_features: int, architecture: Architecture, gate: str) -> None:
        super().__init__()
        layers, width = architecture.layers, architecture.width
        self.register_buffer("center", torch.zeros(n_features))
        self.register_buffer("scale", torch.ones(n_features))
        self.register_buffer("age_moments", torch.tensor([0.0, 1.0]))
        self.dropout = nn.Dropout(architecture.dropout)
        self.convolutions = nn.ModuleList(
            Convolution(size, width) for size in [n_features, *[width] * (layers - 1)]
        )
        self.norms = nn.ModuleList(Norm(width) for _ in range(layers))
        self.gate = nn.Sequential(
            nn.Linear(layers * width, 1), nn.Sigmoid() if gate == "sigmoid" else nn.Identity()
        )
        self.output = nn.Linear(layers * width, 1)

    def forward(self, graphs: Sequence[TileGraph]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each slide's age, and each tile's share of its slide's attention."""
        sizes, device = [len(graph.features) for graph in graphs], self.center.device
        shifted = (graph.edges + start for graph, start in zip(graphs, np.cumsum([0, *sizes]), strict=False))
        # Each tile is its own neighbour too.
        edges = torch.from_numpy(np.hstack([*shifted, np.tile(np.arange(sum(sizes)), (2, 1))])).to(device)
        weights = edges[0].bincount()[edges].prod(dim=0).rsqrt()[:, None]
        features = torch.from_numpy(np.vstack([graph.features for graph in graphs])).to(device)
        nodes, outputs = self.dropout((features.float() - self.center) / self.scale), []
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            outputs.append(nodes := norm(convolution(nodes, edges, weights)).relu())
        nodes = torch.hstack(outputs)
        attention = torch.cat([gates.softmax(dim=0) for gates in self.gate(nodes).split(sizes)])
        pooled = torch.stack([own.sum(dim=0) for own in (attention * nodes).split(sizes)])
        mean, spread = self.age_moments
        return mean + spread * self.output(pooled)[:, 0], attention[:, 0]

    def predict(self, graphs: Graphs, rows: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        self.eval()
        for row in rows.tolist():
            with torch.no_grad():
                age, attention = self([graphs(row)])
            yield age.item(), attention.cpu().numpy()


@dataclass(frozen=True)
class Training:
    epochs: int
    batch_size: int
    learning_rate: float
    gate: str
    seed: int
    device: str


def train_network(
    graphs: Graphs, rows: np.ndarray, age: np.ndarray, architecture: Architecture, training: Training
) -> GraphNetwork:
    """Learns from `rows` alone, its scaling too."""
    torch.manual_seed(training.seed)
    rng = np.random.default_rng(training.seed)
    center, scale = _moments(graphs, rows)
    network = GraphNetwork(len(center), architecture, training.gate)
    network.center[:], network.scale[:] = torch.from_numpy(center), torch.from_numpy(scale)
    network.age_moments[:] = torch.tensor([age[rows].mean(), age[rows].std()])
    network.to(training.device).train()
    targets = torch.tensor(age, dtype=torch.float32, device=training.device)
    optimiser = torch.optim.AdamW(
        network.parameters(), training.learning_rate, weight_decay=1e-4, amsgrad=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, training.epochs)
    for _ in range(training.epochs):
        for batch in np.array_split(rng.permutation(rows), -(-len(rows) // training.batch_size)):
            predicted, _attention = network([graphs(row) for row in batch.tolist()])
            optimiser.zero_grad()
            (predicted - targets[batch]).abs().mean().backward()
            optimiser.step()
        schedule.step()
    return network.eval()


def _moments(graphs: Graphs, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and scale over tiles. The floor keeps a near-constant one from being blown up."""
    tiles = (graphs(row).features.astype(np.float64) for row in rows.tolist())
    mean, square = np.mean(
        [(values.mean(axis=0), np.square(values).mean(axis=0)) for values in tiles], axis=0
    )
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return mean, np.maximum(spread, 0.1 * spread.mean() or 1)
