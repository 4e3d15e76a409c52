"""Encoders by name."""

from histo_assets.settings import Settings


class EncoderSpec(Settings):
    name: str
    source: str
    """A timm model name, with its pretrained tag where that matters."""


_BUILT_IN = {
    spec.name: spec
    for spec in (
        EncoderSpec(name="convnext_base", source="convnext_base.fb_in22k_ft_in1k"),
        EncoderSpec(name="resnet18", source="resnet18.a1_in1k"),
        EncoderSpec(name="resnet50", source="resnet50.a1_in1k"),
    )
}


def resolve(name: str) -> EncoderSpec:
    """A built-in encoder, or else the timm model of that name."""
    return _BUILT_IN.get(name) or EncoderSpec(name=name, source=name)
