import numpy as np
import pytest
import timm
import torch
from timm.layers import SwiGLUPacked
from torch.nn import SiLU

from histo_assets.encoders.cpu_graph import simplify
from histo_assets.encoders.cpu_stages import count_multiplications, split_exact_start
from histo_assets.encoders.openvino_import import ov

SMALL = {"depth": 2, "img_size": 64}

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.mark.parametrize(
    ("name", "options", "n_stages", "work_left"),
    [
        ("convnext_tiny", {}, 2, 1),
        ("vit_tiny_patch16_224", SMALL, 1, 0.70),
        (
            "vit_tiny_patch16_224",
            SMALL | {"mlp_layer": SwiGLUPacked, "act_layer": SiLU, "init_values": 1},
            1,
            0.73,
        ),
        ("vit_tiny_patch16_224", SMALL | {"global_pool": "avg"}, 1, 1),
    ],
)
def test_rewrites_keep_the_function(name, options, n_stages, work_left):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0, **options).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    images = torch.randn(2, 3, 64, 64)
    graph = ov.convert_model(torch.export.export(model, (images,)), input=[list(images.shape)])
    n_operations, n_multiplications = len(graph.get_ops()), count_multiplications(graph)
    simplify(graph)
    assert len(graph.get_ops()) != n_operations
    stages = split_exact_start(graph)
    assert len(stages) == n_stages
    assert sum(map(count_multiplications, stages)) == pytest.approx(work_left * n_multiplications, rel=0.01)

    values = [images.numpy()]
    for stage in stages:
        values = list(
            ov.Core().compile_model(stage, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values).values()
        )
    np.testing.assert_allclose(values[0], model(images), atol=1e-4)
