"""One loader for each family of models. Each gives a module from normalised images to features."""

import difflib
import json
from collections.abc import Callable
from typing import Any, Self

import timm
import torch
from huggingface_hub import try_to_load_from_cache

from histo_assets.encoders.spec import EncoderSpec, Pooling
from histo_assets.encoders.weights import model_folder, require_all, require_trust, weights_file
from histo_assets.errors import HistoError, import_extra

CONCH_INSTALL = "pip install git+https://github.com/mahmoodlab/CONCH.git"


class Backbone(torch.nn.Module):
    """A library's model, and how to call it."""

    def __init__(self, model: torch.nn.Module, call: Callable[[Any, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.model: Any = model.requires_grad_(requires_grad=False)
        self._call = call

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self._call(self.model, images)


class _Exported(Backbone):
    def train(self, mode: bool = True) -> Self:  # noqa: FBT001, FBT002
        """An exported program has one mode, and refuses to be told it."""
        return self


def pool(tokens: torch.Tensor, n_prefix: int, pooling: Pooling) -> torch.Tensor:
    """The first `n_prefix` tokens are the class token and any registers, which show no patch."""
    if tokens.ndim != 3 or (not n_prefix and pooling != "mean"):
        raise HistoError(f"This model has no tokens for the pooling `{pooling}`; use `model`.")
    parts = {"cls": tokens[:, 0], "mean": tokens[:, n_prefix:].mean(dim=1)}
    return torch.cat([parts[part] for part in pooling.split("_")], dim=1)


def timm_arguments(spec: EncoderSpec) -> dict[str, Any]:
    arguments = json.loads(spec.arguments)
    if arguments.pop("swiglu", False):
        arguments |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    return arguments


def check_timm_name(spec: EncoderSpec) -> None:
    if not timm.is_model(spec.source):
        from histo_assets.encoders.catalogue import BUILT_IN

        close = difflib.get_close_matches(spec.source, sorted({*BUILT_IN, *timm.list_models()}), n=3)
        hint = f" Did you mean {', '.join(close)}?" if close else ""
        raise HistoError(f"There is no encoder or timm model named {spec.source!r}.{hint}")


def _timm(spec: EncoderSpec) -> Backbone:
    check_timm_name(spec)
    file = str(weights_file(spec)) if spec.folder else _cached_by_timm(spec.source)
    overlay = {"file": file, "custom_load": False} if file else None
    return _pooled_timm(spec, spec.source, pretrained_cfg_overlay=overlay)


def _cached_by_timm(source: str) -> str | None:
    """Left alone, timm asks the hub on every load."""
    config = timm.models.get_pretrained_cfg(source)
    if config and config.hf_hub_id and not config.hf_hub_filename:
        file = try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
        return file if isinstance(file, str) else None
    return None


def _timm_hub(spec: EncoderSpec) -> Backbone:
    return _pooled_timm(spec, f"local-dir:{model_folder(spec)}")


def _pooled_timm(spec: EncoderSpec, name: str, **options: Any) -> Backbone:
    # The classifier goes after loading: asked to drop it, timm stops checking for missing weights.
    model: Any = timm.create_model(name, pretrained=True, **options, **timm_arguments(spec))
    model.reset_classifier(0)
    if spec.pooling == "model":
        return Backbone(model, lambda m, x: m(x))
    n_prefix = getattr(model, "num_prefix_tokens", 0)
    return Backbone(model, lambda m, x: pool(m.forward_features(x), n_prefix, spec.pooling))


def _torchvision(spec: EncoderSpec) -> Backbone:
    from torchvision.models import get_model

    model: Any = get_model(spec.source, weights=None if spec.folder else "DEFAULT")
    if spec.folder:
        model.load_state_dict(timm.models.load_state_dict(str(weights_file(spec))))
    classifier = [name for name, part in model.named_modules() if isinstance(part, torch.nn.Linear)][-1]
    model.set_submodule(classifier, torch.nn.Identity())
    return Backbone(model, lambda m, x: m(x))


def transformers_model(spec: EncoderSpec) -> Any:
    transformers = import_extra("transformers", "transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = model_folder(spec)
    # Without its own code, such a model may load as a look-alike that drops some of its weights.
    if "auto_map" in json.loads((folder / "config.json").read_bytes()):
        require_trust(spec)
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        trust_remote_code=spec.is_trusted,
        dtype=torch.float32,
        output_loading_info=True,
        **json.loads(spec.arguments),
    )
    is_pooler_used = spec.pooling == "model"
    if not is_pooler_used and any(key.startswith("pooler.") for key in report["missing_keys"]):
        model.pooler = None
    require_all(spec, [k for k in report["missing_keys"] if is_pooler_used or not k.startswith("pooler.")])
    return model.eval()


def _transformers(spec: EncoderSpec) -> Backbone:
    model = transformers_model(spec)
    if spec.pooling == "model":
        return Backbone(model, lambda m, x: m(pixel_values=x).pooler_output.flatten(1))
    n_prefix = 1 + getattr(model.config, "num_register_tokens", 0)
    return Backbone(model, lambda m, x: pool(m(pixel_values=x).last_hidden_state, n_prefix, spec.pooling))


def _clip(spec: EncoderSpec) -> Backbone:
    return Backbone(
        transformers_model(spec), lambda m, x: m.visual_projection(m.vision_model(x).pooler_output)
    )


def conch_package() -> Any:
    try:
        from conch import open_clip_custom
    except ModuleNotFoundError as error:
        raise HistoError(f"CONCH needs its makers' package (CC-BY-NC-ND). Run: {CONCH_INSTALL}") from error
    return open_clip_custom


def conch_model(spec: EncoderSpec) -> Any:
    package, file = conch_package(), str(weights_file(spec))
    # Read safely first. The package itself ignores missing weights.
    stored = timm.models.load_state_dict(file).keys()
    model = package.create_model_from_pretrained("conch_ViT-B-16", file, return_transform=False)
    model.text_decoder = None  # Only for captions, and its weights were never released.
    used = (name for name, _ in model.named_parameters() if "caption" not in name)
    require_all(spec, [name for name in used if name not in stored])
    for name, parameter in model.named_parameters():
        if name not in stored:
            parameter.data.zero_()  # Unused, but random values would change the weights' hash.
    return model.eval()


def _conch(spec: EncoderSpec) -> Backbone:
    return Backbone(conch_model(spec), lambda m, x: m.encode_image(x, proj_contrast=True, normalize=False))


def _conch_v1_5(spec: EncoderSpec) -> Backbone:
    model, _transform = transformers_model(spec).return_conch()
    return Backbone(model, lambda m, x: m(x))


def _exported(spec: EncoderSpec) -> Backbone:
    require_trust(spec)
    return _Exported(torch.export.load(weights_file(spec)).module(), lambda m, x: m(x))


def _fine_tuned(spec: EncoderSpec) -> Backbone:
    from histo_assets.encoders.tuned_network import load_encoder

    return Backbone(load_encoder(spec, weights_file(spec), timm_arguments(spec)), lambda m, x: m(x))


LOADERS: dict[str, Callable[[EncoderSpec], Backbone]] = {
    "timm": _timm,
    "timm_hub": _timm_hub,
    "torchvision": _torchvision,
    "transformers": _transformers,
    "clip": _clip,
    "conch": _conch,
    "conch_v1_5": _conch_v1_5,
    "exported": _exported,
    "fine_tuned": _fine_tuned,
}
