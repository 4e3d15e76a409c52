import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.encoders import opening, torch_runtime
from histo_assets.encoders.registry import resolve
from histo_assets.encoders.runtime import Encoder
from histo_assets.recipe import EncoderCard
from histo_assets_tests.slides.builders import pink


class ColourLane:
    """A model whose features are an image's mean colour."""

    def __init__(self, batch, px):
        self.images = np.zeros((batch, px, px, 3), np.uint8)

    def run(self):
        return self.images.mean(axis=(1, 2))


def colour_encoder(px=224, batch=4, n_lanes=2):
    card = EncoderCard(
        name="colour",
        weights_hash="0",
        n_features=3,
        input_px=px,
        mean=(0, 0, 0),
        std=(1, 1, 1),
        pooling="mean",
    )
    return Encoder(card, "cpu", "fp32", [ColourLane(batch, px) for _ in range(n_lanes)])


@given(st.lists(st.integers(0, 12), max_size=15), st.integers(1, 9), st.integers(1, 3))
def test_every_image_gets_its_own_features_however_stacks_and_batches_fall(sizes, batch, n_lanes):
    rng = np.random.default_rng(0)
    stacks = [rng.integers(0, 256, (size, 2, 2, 3), np.uint8) for size in sizes]
    outputs = list(colour_encoder(2, batch, n_lanes).encode(stacks))
    for stack, features in zip(stacks, outputs, strict=True):
        np.testing.assert_allclose(features, stack.mean(axis=(1, 2)))


def test_the_runtime_reads_only_a_little_ahead():
    taken = []
    stacks = (taken.append(i) or np.zeros((4, 2, 2, 3), np.uint8) for i in range(1000))
    outputs = colour_encoder(2).encode(stacks)
    next(outputs)
    assert 1 < len(taken) < 20


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_the_torch_runtime_agrees_with_openvino(precision, tolerance):
    images = np.stack([pink(224, 224, seed) for seed in range(3)])
    (expected,) = opening.open_encoder(resolve("resnet18"), "cpu", "fp32").encode([images])
    (features,) = torch_runtime.open_with_torch(resolve("resnet18"), precision).encode([images])
    assert np.linalg.norm(features - expected) / np.linalg.norm(expected) < tolerance
