"""The built-in encoders."""

from typing import Any

from histo_assets.encoders.spec import EncoderSpec

_NORMALISATIONS = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "clip": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "optimus": ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
    "hibou": ((0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)),
    "half": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}
_IMAGENET_TERMS, _NC_ND, _APACHE = "ImageNet's terms", "CC-BY-NC-ND-4.0", "Apache-2.0"
_OPTIMUS = {"init_values": 1e-5, "dynamic_img_size": False, "num_classes": 0}
_SWIGLU = {"swiglu": True}


def _entry(
    name: str, loader: Any, source: str, px: int, norm: str, n_features: int, licence: str, **rest: Any
) -> EncoderSpec:
    mean, std = _NORMALISATIONS[norm]
    return EncoderSpec(
        name=name,
        loader=loader,
        source=source,
        input_px=px,
        mean=mean,
        std=std,
        n_features=n_features,
        licence=licence,
        **rest,
    )


# fmt: off
_ENTRIES = (
    _entry("alexnet", "torchvision", "alexnet", 224, "imagenet", 4096, _IMAGENET_TERMS),
    _entry("vgg16", "timm", "vgg16.tv_in1k", 224, "imagenet", 4096, _IMAGENET_TERMS),
    _entry("resnet18", "timm", "resnet18.a1_in1k", 224, "imagenet", 512, _IMAGENET_TERMS),
    _entry("resnet50", "timm", "resnet50.a1_in1k", 224, "imagenet", 2048, _IMAGENET_TERMS),
    _entry("resnet152", "timm", "resnet152.tv2_in1k", 224, "imagenet", 2048, _IMAGENET_TERMS),
    _entry("convnext_tiny", "timm", "convnext_tiny.in12k_ft_in1k", 224, "imagenet", 768, _IMAGENET_TERMS),
    _entry("convnext_base", "timm", "convnext_base.fb_in22k_ft_in1k", 224, "imagenet", 1024, _IMAGENET_TERMS),
    _entry("convnext_large", "timm", "convnext_large.fb_in22k_ft_in1k", 224, "imagenet", 1536,
           _IMAGENET_TERMS),
    _entry("maxvit_t", "torchvision", "maxvit_t", 224, "imagenet", 512, _IMAGENET_TERMS),
    _entry("uni", "timm_hub", "MahmoodLab/UNI", 224, "imagenet", 1024, _NC_ND,
           pooling="cls", is_gated=True, may_have_seen_gtex=True,
           arguments={"init_values": 1e-5, "dynamic_img_size": True, "num_classes": 0}),
    _entry("uni2", "timm_hub", "MahmoodLab/UNI2-h", 224, "imagenet", 1536, _NC_ND,
           pooling="cls", is_gated=True, gpu_precision="bf16",
           arguments=_SWIGLU | {"img_size": 224, "patch_size": 14, "depth": 24, "num_heads": 24,
                                "embed_dim": 1536, "mlp_ratio": 5.33334, "init_values": 1e-5,
                                "no_embed_class": True, "reg_tokens": 8, "dynamic_img_size": True,
                                "num_classes": 0}),
    _entry("conch", "conch", "MahmoodLab/CONCH", 448, "clip", 512, _NC_ND,
           file="pytorch_model.bin", is_gated=True),
    _entry("conch-v1.5", "conch_v1_5", "MahmoodLab/TITAN", 448, "imagenet", 768, _NC_ND,
           is_gated=True, brings_code=True),
    _entry("virchow", "timm_hub", "paige-ai/Virchow", 224, "imagenet", 2560, _APACHE,
           pooling="cls_mean", is_gated=True, arguments=_SWIGLU),
    _entry("virchow2", "timm_hub", "paige-ai/Virchow2", 224, "imagenet", 2560, _NC_ND,
           pooling="cls_mean", is_gated=True, arguments=_SWIGLU),
    _entry("hibou-b", "transformers", "histai/hibou-b", 224, "hibou", 768, _APACHE,
           is_gated=True, brings_code=True),
    _entry("hibou-l", "transformers", "histai/hibou-L", 224, "hibou", 1024, _APACHE,
           is_gated=True, brings_code=True),
    _entry("midnight", "transformers", "kaiko-ai/midnight", 224, "half", 3072, "MIT",
           pooling="cls_mean", is_gated=True),
    _entry("gigapath", "timm_hub", "prov-gigapath/prov-gigapath", 224, "imagenet", 1536,
           "Apache-2.0 with conditions of use", pooling="cls", is_gated=True, arguments={"num_classes": 0}),
    _entry("h0-mini", "timm_hub", "bioptimus/H0-mini", 224, "optimus", 1536, _NC_ND,
           pooling="cls_mean", is_gated=True, arguments=_SWIGLU),
    _entry("h-optimus-0", "timm_hub", "bioptimus/H-optimus-0", 224, "optimus", 1536, _APACHE,
           pooling="cls", is_gated=True, arguments=_OPTIMUS),
    _entry("h-optimus-1", "timm_hub", "bioptimus/H-optimus-1", 224, "optimus", 1536, _NC_ND,
           pooling="cls", is_gated=True, arguments=_OPTIMUS),
    _entry("phikon", "transformers", "owkin/phikon", 224, "imagenet", 768, "Owkin non-commercial",
           pooling="cls", arguments={"add_pooling_layer": False}),
    _entry("phikon-v2", "transformers", "owkin/phikon-v2", 224, "imagenet", 1024, "Owkin non-commercial",
           pooling="cls", may_have_seen_gtex=True),
    # An exported program is unpickled, which can run code.
    _entry("ctranspath", "exported", "RendeiroLab/LazySlide-models-gpl", 224, "imagenet", 768,
           "GPL-3.0, non-commercial", file="CTransPath/CTransPath_exported.pt2", brings_code=True),
    _entry("chief", "exported", "RendeiroLab/LazySlide-models-gpl", 224, "imagenet", 768,
           "AGPL-3.0, non-commercial", file="CHIEF/CHIEF_patch_encoder_exported.pt2", brings_code=True),
    _entry("plip", "clip", "vinid/plip", 224, "clip", 512, "non-commercial"),
    EncoderSpec(name="titan", loader="titan", source="MahmoodLab/TITAN", tile_encoder="conch-v1.5",
                n_features=768, licence=_NC_ND, is_gated=True, brings_code=True),
    EncoderSpec(name="prism", loader="prism", source="paige-ai/Prism", tile_encoder="virchow",
                n_features=1280, licence=_NC_ND, is_gated=True, brings_code=True),
)
# fmt: on

BUILT_IN = {spec.name: spec for spec in _ENTRIES}

RUN_WITH_REAL_WEIGHTS = ("resnet18", "resnet50", "convnext_tiny", "convnext_base")
"""The contract test downloads and runs these. It gives the others seeded weights."""
RUN_ON_A_STAND_IN = ("conch", "conch-v1.5", "hibou-b", "hibou-l", "ctranspath", "chief", "titan", "prism")
"""Their code comes from their makers, so the contract test runs a model with the same interface."""


def tested_with(spec: EncoderSpec) -> str:
    if spec.name in RUN_WITH_REAL_WEIGHTS:
        return "real weights"
    if spec.name in RUN_ON_A_STAND_IN:
        return "a stand-in"
    return "seeded weights" if spec.name in BUILT_IN else ""
