"""Encoders by name or by path."""

import re
from pathlib import Path

from histo_assets.encoders.catalogue import BUILT_IN
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import cache_folder
from histo_assets.errors import HistoError
from histo_assets.store.atomic import write_text
from histo_assets.store.digests import DigestMemo, digest
from histo_assets.store.formats import read_toml

DECLARATION = "encoder.toml"
MODEL_FILES = (".safetensors", ".bin", ".pth", ".pt", ".pt2", ".json", ".txt", ".py")
_OWN_NAME = re.compile(r"[^/]+@[0-9a-f]{12}")


def resolve(name: str) -> EncoderSpec:
    """A tile encoder, outside any study."""
    spec = find(name, Path.cwd())
    if spec.tile_encoder:
        raise HistoError(
            f"{name} is a slide encoder, which runs only in a study: list it under [embedding] encoders. "
            "A clock built on it scores that study's slide_features file."
        )
    return trusted(spec) if _note("trusted", spec.name).exists() else spec


def find(name: str, folder: Path) -> EncoderSpec:
    """A built-in encoder, a declaration's path from `folder`, a user's encoder seen before, or timm's."""
    if spec := BUILT_IN.get(name.lower()):
        return spec
    if name.startswith("hf-hub:"):
        return EncoderSpec(name=name, loader="timm_hub", source=name.removeprefix("hf-hub:"))
    path = folder / Path(name).expanduser()
    if "/" in name or name.endswith(".toml") or (path / DECLARATION).exists():
        return read_declaration(path)
    if _OWN_NAME.fullmatch(name):
        return _seen_before(name)
    return EncoderSpec.checked({"name": name, "source": name}, "The encoder's name")


def trusted(spec: EncoderSpec) -> EncoderSpec:
    return spec.model_copy(update={"is_trusted": True})


def trust_outside_studies(spec: EncoderSpec) -> None:
    write_text(_note("trusted", spec.name), spec.name)


def read_declaration(path: Path) -> EncoderSpec:
    """The name gets a hash of the declaration and its weights, so that a clock can ask for just these.

    The path is noted in this machine's cache and not in the name, since clocks travel.
    """
    path = (path / DECLARATION if path.is_dir() else path).resolve()
    if not path.is_file():
        raise HistoError(
            f"There is no {path}. An encoder of your own is a .toml file, or a folder with an {DECLARATION}. "
            "For a timm model on the hub, write hf-hub:OWNER/NAME."
        )
    spec = _declared(path)
    if spec.folder:
        spec = spec.model_copy(update={"weights_digest": _folder_digest(spec.folder, spec.file)})
    spec = spec.model_copy(update={"name": f"{spec.name}@{digest(spec.model_dump(mode='json'))[:12]}"})
    note = _note("paths", spec.name)
    if not note.exists() or note.read_text(encoding="utf-8") != str(path):
        write_text(note, str(path))
    return spec


def _declared(path: Path) -> EncoderSpec:
    values = read_toml("encoder", path)
    if "is_trusted" in values:
        raise HistoError(f"{path}: an encoder cannot trust itself. Use [embedding] trust_remote_code.")
    if (base := values.pop("base", None)) is not None and str(base) not in BUILT_IN:
        raise HistoError(f"{path}: base must be one of {', '.join(BUILT_IN)}.")
    label = path.parent.name if path.name == DECLARATION else path.stem
    values = (dict(BUILT_IN[base]) if base else {}) | {"name": label} | values
    spec = EncoderSpec.checked(values, str(path))
    folder = spec.folder and (path.parent / spec.folder.expanduser()).resolve()
    if folder and not folder.is_dir():
        raise HistoError(f"{path}: there is no folder {folder}.")
    return spec.model_copy(update={"folder": folder, "name": spec.name.replace("/", "_")})


def _folder_digest(folder: Path, file: str | None) -> str:
    hash_file = DigestMemo(cache_folder() / "encoders" / "digests")
    names = {path.name for path in folder.iterdir() if path.suffix in MODEL_FILES} | {file or ""}
    return digest({name: hash_file(folder / name) for name in names if name})


def _seen_before(name: str) -> EncoderSpec:
    note = _note("paths", name)
    path = Path(note.read_text(encoding="utf-8")) if note.exists() else None
    if path and path.exists() and (spec := read_declaration(path)).name == name:
        return spec
    where = f"is no longer at {path}" if path else "is not known on this machine"
    raise HistoError(f"The encoder {name} {where}. Say where it is with `histo models PATH`.")


def _note(kind: str, name: str) -> Path:
    return cache_folder() / "encoders" / kind / digest(name)
