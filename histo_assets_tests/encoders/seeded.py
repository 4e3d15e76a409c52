"""Seeded weights in the hub's layout. Deep models keep their width, tokens and registers, and one block."""

import json
import shutil
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_file

from histo_assets_tests.encoders.stand_ins import conch, remote
from histo_assets_tests.encoders.stand_ins.tokens import VOCABULARY, letter_tokenizer

SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
VIRCHOW = {"img_size": 224, "init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": ""}
OPTIMUS = ("vit_giant_patch14_reg4_dinov2", {"img_size": 224, "global_pool": "token"}, {"init_values": 1e-5})
UNI2 = {"img_size": 224, "depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334}
UNI2 |= {"init_values": 1e-5, "no_embed_class": True, "reg_tokens": 8, **SWIGLU}
# The architecture, what the hub's config.json adds to it, and what the loader must add.
TIMM_HUB = {
    "uni": ("vit_large_patch16_224", {}, {"init_values": 1e-5}),
    "uni2": ("vit_giant_patch14_224", {}, UNI2),
    "virchow": ("vit_huge_patch14_224", VIRCHOW, SWIGLU),
    "virchow2": ("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, SWIGLU),
    "gigapath": ("vit_giant_patch14_dinov2", {"img_size": 224, "patch_size": 16}, {}),
    "h0-mini": ("vit_base_patch14_reg4_dinov2", {"img_size": 224, "mlp_ratio": 5.33334}, SWIGLU),
    "h-optimus-0": OPTIMUS,
    "h-optimus-1": OPTIMUS,
}
LARGE = {"hidden_size": 1024, "num_attention_heads": 16, "num_hidden_layers": 24}
GIANT = {"hidden_size": 1536, "num_attention_heads": 24, "num_hidden_layers": 40, "use_swiglu_ffn": True}
TRANSFORMERS = {
    "phikon": (transformers.ViTModel, {}),
    "phikon-v2": (transformers.Dinov2Model, LARGE | {"patch_size": 16}),
    "midnight": (transformers.Dinov2Model, GIANT | {"image_size": 518}),
    "hibou-b": (remote.Hibou, {"patch_size": 14, "num_register_tokens": 4}),
    "hibou-l": (remote.Hibou, LARGE | {"patch_size": 14, "num_register_tokens": 4}),
}
SHALLOW = {"resnet152": {"layers": [1, 1, 1, 1]}, "convnext_large": {"depths": [1, 1, 1, 1]}}
SHALLOW |= {"uni2": {"depth": 1}}


def full_size(name):
    """Without memory for its weights."""
    with torch.device("meta"):
        if name in TIMM_HUB:
            architecture, stored, added = TIMM_HUB[name]
            return timm.create_model(architecture, num_classes=0, **stored, **added)
        kind, settings = TRANSFORMERS[name]
        return kind(kind.config_class(**settings))


def save_seeded(spec, folder):
    """Returns the model's own function from normalised images to its tokens, or else to its features."""
    torch.manual_seed(0)
    if spec.name in TIMM_HUB:
        return _timm_hub(spec.name, folder)
    if spec.name in TRANSFORMERS:
        kind, settings = TRANSFORMERS[spec.name]
        options = {"add_pooling_layer": False} if spec.name == "phikon" else {}
        model = kind(kind.config_class(**settings | {"num_hidden_layers": 1}), **options)
        _save_pretrained(model, folder)
        return lambda images: model(images).last_hidden_state
    return {
        "timm": _timm,
        "torchvision": _torchvision,
        "clip": _clip,
        "conch": _conch,
        "conch_v1_5": lambda *_: save_slide_model("titan", folder).return_conch()[0],
        "exported": _exported,
    }[spec.loader](spec, folder)


def save_slide_model(name, folder, n_inputs=2560):
    kind = {"titan": remote.Titan, "prism": remote.Prism}[name]
    return _save_pretrained(kind(kind.config_class(n_inputs=n_inputs)), folder)


def save_clip(folder, seed=0, **vision):
    torch.manual_seed(seed)
    ends = {"bos_token_id": VOCABULARY["<|startoftext|>"], "eos_token_id": VOCABULARY["<|endoftext|>"]}
    config = transformers.CLIPConfig(
        text_config={"num_hidden_layers": 1, "vocab_size": len(VOCABULARY), **ends},
        vision_config={"num_hidden_layers": 1, **vision},
    )
    letter_tokenizer().save_pretrained(folder)
    return _save_pretrained(transformers.CLIPModel(config), folder)


def _save_pretrained(model, folder):
    if type(model).__module__ == remote.__name__:
        classes = {"AutoConfig": type(model.config), "AutoModel": type(model)}
        model.config.auto_map = {role: f"remote.{kind.__name__}" for role, kind in classes.items()}
        shutil.copy(remote.__file__, folder)
    model.eval().save_pretrained(folder)
    return model


def _timm_hub(name, folder):
    architecture, stored, added = TIMM_HUB[name]
    stored = stored | {"depth": 1, "num_classes": 0}
    model = timm.create_model(architecture, **added | stored).eval()
    for block in model.blocks:  # At its starting 1e-5, layer scale would hide a wrong block.
        block.ls1.gamma.data[:] = block.ls2.gamma.data[:] = 1
    if model.reg_token is not None:
        model.reg_token.data.normal_()
    config = {"architecture": architecture, "num_classes": 0, "model_args": stored, "pretrained_cfg": {}}
    (folder / "config.json").write_text(json.dumps(config))
    if name.startswith("uni"):
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    else:
        save_file(model.state_dict(), folder / "model.safetensors")
    return model.forward_features


def _timm(spec, folder):
    model = timm.create_model(spec.source, **SHALLOW.get(spec.name, {})).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    return lambda images: model.forward_head(model.forward_features(images), pre_logits=True)


def _torchvision(spec, folder):
    model = torchvision.models.get_model(spec.source).eval()
    torch.save(model.state_dict(), folder / "weights.pth")
    model.classifier = model.classifier[:-1]
    return model


def _clip(_, folder):
    model = save_clip(folder)
    return lambda images: model.get_image_features(images).pooler_output


def _conch(spec, folder):
    model = conch.Conch().eval()
    torch.save(model.state_dict(), folder / spec.file)
    return lambda images: model.encode_image(images, normalize=False)


def _exported(spec, folder):
    """Swin-T's four widths, without its attention, which is slow to export."""
    stages = [torch.nn.Conv2d(3, 96, 4, 4), *(torch.nn.Conv2d(n, 2 * n, 2, 2) for n in (96, 192, 384))]
    model = torch.nn.Sequential(*stages, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()).eval()
    any_batch = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (torch.zeros(2, 3, 224, 224),), dynamic_shapes=any_batch)
    Path(folder / spec.file).parent.mkdir()
    torch.export.save(program, folder / spec.file)
    return model
