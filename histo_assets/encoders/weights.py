"""Find an encoder's files: in its folder, in the hub's cache, or last of all on the hub."""

from contextlib import suppress
from pathlib import Path

import torch
import xxhash
from huggingface_hub import snapshot_download

from histo_assets.encoders.spec import EncoderSpec
from histo_assets.errors import HistoError, TemporaryError, first_few

_WEIGHTS = ("*.safetensors", "*.bin", "*.pth", "*.pt")
_DESCRIPTIONS = ["*.json", "*.txt", "*.py"]


def model_folder(spec: EncoderSpec) -> Path:
    if spec.brings_code:
        require_trust(spec)
    if spec.folder:
        return spec.folder
    # One format at a time, since many repositories hold the same weights in several.
    choices = [[spec.file]] if spec.file else [[kind, *_DESCRIPTIONS] for kind in _WEIGHTS]
    for patterns in choices:
        with suppress(OSError):
            folder = Path(snapshot_download(spec.source, allow_patterns=patterns, local_files_only=True))
            if any(folder.glob(patterns[0])):
                return folder
    for patterns in choices:
        try:
            folder = Path(snapshot_download(spec.source, allow_patterns=patterns))
        except Exception as error:
            raise TemporaryError(_download_advice(spec, error)) from error
        if any(folder.glob(patterns[0])):
            return folder
    raise HistoError(_download_advice(spec, FileNotFoundError("no weights came")))


def weights_file(spec: EncoderSpec) -> Path:
    folder = model_folder(spec)
    for pattern in [spec.file] if spec.file else _WEIGHTS:
        if len(found := sorted(folder.glob(pattern))) > 1:
            raise HistoError(f"{folder} holds several sets of weights. Name one with `file`.")
        if found:
            return found[0]
    raise HistoError(f"{folder} holds no {spec.file or 'weights'}.")


def require_trust(spec: EncoderSpec) -> None:
    if not spec.is_trusted:
        raise HistoError(
            f"{spec.name} runs code that comes with its weights, which could read your data. To allow that, "
            "add it to trust_remote_code under [embedding] in study.toml; outside a study, run "
            f"`histo models {spec.name} --trust`."
        )


def require_all(spec: EncoderSpec, missing: list[str]) -> None:
    """Libraries fill missing weights with random ones."""
    if missing:
        raise HistoError(f"The weights of {spec.name} lack {first_few(sorted(missing), 3)}.")


def weights_hash(model: torch.nn.Module) -> str:
    """Of the values alone, so that it survives a change of file format or of parameter names."""
    hashes = (xxhash.xxh3_128_digest(tensor.contiguous().numpy()) for tensor in model.state_dict().values())
    return xxhash.xxh3_128_hexdigest(b"".join(sorted(hashes)))


def _download_advice(spec: EncoderSpec, error: Exception) -> str:
    access = (
        f"It is gated: ask for access at https://huggingface.co/{spec.source}, then run `hf auth login` or "
        "set HF_TOKEN. "
    )
    cause = str(error).strip().partition("\n")[0]
    return (
        f"Could not download {spec.name} from {spec.source}. {access if spec.is_gated else ''}"
        f"Weights can also come from a local folder: see docs/models.md. ({cause})"
    )
