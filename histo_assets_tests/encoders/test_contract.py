"""What every built-in encoder must do."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers

from histo_assets.encoders.catalogue import BUILT_IN, RUN_WITH_REAL_WEIGHTS
from histo_assets.encoders.loading import load_model
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve, trusted
from histo_assets.encoders.slide_encoders import open_slide_encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets_tests.encoders import seeded

pytestmark = pytest.mark.slow

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)

# Pixels, normalisation, features, and where the patch mean is used the number of patches.
EXPECTED = {
    "alexnet": (224, IMAGENET, 4096, None),
    "vgg16": (224, IMAGENET, 4096, None),
    "resnet18": (224, IMAGENET, 512, None),
    "resnet50": (224, IMAGENET, 2048, None),
    "resnet152": (224, IMAGENET, 2048, None),
    "convnext_tiny": (224, IMAGENET, 768, None),
    "convnext_base": (224, IMAGENET, 1024, None),
    "convnext_large": (224, IMAGENET, 1536, None),
    "maxvit_t": (224, IMAGENET, 512, None),
    "uni": (224, IMAGENET, 1024, None),
    "uni2": (224, IMAGENET, 1536, None),
    "conch": (448, CLIP, 512, None),
    "conch-v1.5": (448, IMAGENET, 768, None),
    "virchow": (224, IMAGENET, 2560, 256),
    "virchow2": (224, IMAGENET, 2560, 256),
    "hibou-b": (224, HIBOU, 768, None),
    "hibou-l": (224, HIBOU, 1024, None),
    "midnight": (224, HALF, 3072, 256),
    "gigapath": (224, IMAGENET, 1536, None),
    "h0-mini": (224, OPTIMUS, 1536, 256),
    "h-optimus-0": (224, OPTIMUS, 1536, None),
    "h-optimus-1": (224, OPTIMUS, 1536, None),
    "phikon": (224, IMAGENET, 768, None),
    "phikon-v2": (224, IMAGENET, 1024, None),
    "ctranspath": (224, IMAGENET, 768, None),
    "chief": (224, IMAGENET, 768, None),
    "plip": (224, CLIP, 512, None),
}


def check_contract(spec, reference, px, normalisation, n_features, n_patches):
    model = load_model(spec)
    tiles = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (2, px, px, 3), np.uint8))
    tiles[1] //= 2
    mean, std = map(torch.tensor, normalisation)
    with torch.no_grad():
        expected = reference(((tiles[:1] / 255 - mean) / std).permute(0, 3, 1, 2))
    if expected.ndim == 3:
        expected = torch.hstack(
            [expected[:, 0], *([expected[:, -n_patches:].mean(dim=1)] if n_patches else [])]
        )
    together, alone = model(tiles), model(tiles[:1])
    close = {"rtol": 0, "atol": 1e-4 * expected.abs().max().item()}

    assert (model.card.input_px, model.card.mean, model.card.std) == (px, *normalisation)
    assert together.shape == (2, n_features) == (2, model.card.n_features)
    assert torch.equal(alone, model(tiles[:1]))
    torch.testing.assert_close(together[:1], alone, **close)
    torch.testing.assert_close(alone, expected, **close)
    assert not torch.allclose(together[0], together[1], **close)
    return model


@pytest.mark.parametrize("name", [name for name, spec in BUILT_IN.items() if not spec.tile_encoder])
def test_tile_encoder(name, request, tmp_path, stand_ins):
    spec = BUILT_IN[name]
    if name in RUN_WITH_REAL_WEIGHTS:
        reference = timm.create_model(spec.source, pretrained=True, num_classes=0).eval()
        request.getfixturevalue("offline")
    else:
        folder = request.getfixturevalue("hub")(
            f"timm/{spec.source}" if spec.loader == "timm" else spec.source
        )
        reference = seeded.save_seeded(spec, folder)
        arguments = json.dumps(json.loads(spec.arguments) | seeded.SHALLOW.get(name, {}))
        local = folder if spec.loader == "torchvision" else None
        spec = spec.model_copy(update={"arguments": arguments, "folder": local})
    check_contract(trusted(spec) if spec.brings_code else spec, reference, *EXPECTED[name])


@pytest.mark.parametrize("name", ["h0-mini", "ctranspath"])
def test_the_runtime_gives_what_the_loader_does(name, hub, own_cache):
    spec = trusted(BUILT_IN[name])
    seeded.save_seeded(spec, hub(spec.source))
    tiles = np.random.default_rng(0).integers(0, 256, (3, 224, 224, 3), np.uint8)
    (features,) = open_encoder(spec, "cpu", "fp32").encode([tiles])
    np.testing.assert_allclose(features, load_model(spec)(torch.from_numpy(tiles)), atol=1e-3)


@pytest.mark.parametrize("name", [name for name, spec in BUILT_IN.items() if spec.tile_encoder])
def test_slide_encoder(name, hub, stand_ins):
    spec = BUILT_IN[name]
    source, n_features = {"titan": ("conch-v1.5", 768), "prism": ("virchow", 1280)}[name]
    model = seeded.save_slide_model(name, hub(spec.source))
    features = np.random.default_rng(0).normal(size=(3, EXPECTED[source][2])).astype(np.float16)
    coords, tiles = np.array([(0, 0), (448, 0), (448, 896)]), torch.tensor(features[None]).float()
    if name == "titan":
        expected = model.encode_slide_from_patch_features(tiles, torch.tensor(coords[None]), 448)
    else:
        expected = model.slide_representations(tiles)["image_embedding"]

    encoder = open_slide_encoder(trusted(spec), "cpu")
    vector = encoder.encode(features, coords, 448)

    assert (spec.tile_encoder, vector.shape) == (source, (n_features,))
    np.testing.assert_allclose(vector, expected.detach()[0], atol=1e-6)
    assert np.array_equal(vector, encoder.encode(features, coords, 448))


@pytest.mark.parametrize(
    ("name", "millions"),
    [("uni2", 681), ("virchow", 631), ("gigapath", 1130), ("h-optimus-0", 1130), ("midnight", 1140)],
)
def test_the_full_architecture_has_its_published_size(name, millions):
    size = sum(values.numel() for values in seeded.full_size(name).parameters())
    assert size / 1e6 == pytest.approx(millions, rel=0.005)


@pytest.mark.parametrize(
    ("source", "pooling", "expected"),
    [
        ("facebook/dinov2-small", "cls_mean", (224, IMAGENET, 768, 256)),
        ("google/vit-base-patch16-224", "cls", (224, HALF, 768, None)),
    ],
)
def test_the_transformers_loader_on_real_weights(source, pooling, expected, request):
    own = transformers.AutoModel.from_pretrained(source)
    request.getfixturevalue("offline")
    mean, std = expected[1]
    spec = EncoderSpec(
        name="own", loader="transformers", source=source, pooling=pooling, input_px=224, mean=mean, std=std
    )
    model = check_contract(spec, lambda images: own(images).last_hidden_state, *expected)
    assert model.card == load_model(spec).card


def test_the_timm_hub_loader_on_real_weights():
    name = "hf-hub:timm/convnext_atto.d2_in1k"
    own = timm.create_model(name, pretrained=True, num_classes=0).eval()
    check_contract(resolve(name), own, 224, IMAGENET, 320, None)
