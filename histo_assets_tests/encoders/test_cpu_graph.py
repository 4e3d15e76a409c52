import numpy as np
import pytest
import timm
import torch

from histo_assets.encoders.cpu_graph import count_multiplications, simplify, split_exact_start
from histo_assets.encoders.openvino_import import ov

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::torch.jit.TracerWarning")


@pytest.mark.parametrize(
    ("name", "options", "n_stages"),
    [("convnext_tiny", {}, 2), ("vit_tiny_patch16_224", {"depth": 2, "img_size": 64}, 1)],
)
def test_rewrites_keep_the_function(name, options, n_stages):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0, **options).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    images = torch.randn(2, 3, 64, 64)
    graph = ov.convert_model(model, example_input=images, input=[list(images.shape)])
    n_operations, n_multiplications = len(graph.get_ops()), count_multiplications(graph)
    simplify(graph)
    assert len(graph.get_ops()) != n_operations
    stages = split_exact_start(graph)
    assert len(stages) == n_stages
    assert sum(map(count_multiplications, stages)) == n_multiplications

    values = [images.numpy()]
    for stage in stages:
        values = list(
            ov.Core().compile_model(stage, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values).values()
        )
    np.testing.assert_allclose(values[0], model(images), atol=1e-4)
