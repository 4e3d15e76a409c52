"""The encoders that a study names."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from histo_assets.encoders.registry import DECLARATION, find, read_declaration, trusted
from histo_assets.encoders.settings import FINE_TUNED
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.engine.faults import plain_errors
from histo_assets.engine.feature import Need
from histo_assets.engine.step import Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import DiskFullError, HistoError
from histo_assets.study import Study

if TYPE_CHECKING:
    from histo_assets.encoders.runtime import Encoder

FINE_TUNING_STEP = "fine_tuned_encoder"


def asset_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name, by the form of it that Dagster allows in an asset key."""
    keys: dict[str, str] = {}
    for name in names:
        label = PurePath(name.removesuffix(f"/{DECLARATION}").removesuffix(".toml")).name
        if keys.setdefault(key := re.sub(r"[^A-Za-z0-9_]", "_", label), name) != name:
            raise HistoError(f"The encoders {keys[key]} and {name} would share the name {key}. Rename one.")
    return keys


def encoder_keys(study: Study) -> dict[str, str]:
    if not study.models.fine_tune and FINE_TUNED in study.embedding.encoders:
        raise HistoError(f"The encoder {FINE_TUNED} needs a [models.fine_tune] table in study.toml.")
    return asset_keys([*study.embedding.encoders, *([FINE_TUNED] if study.models.fine_tune else [])])


def embedding_step(study: Study) -> str:
    """In a study with slides, the step that gives each the vector that the clocks use."""
    return f"features/{next(iter(encoder_keys(study)))}"


def named_spec(study: Study, name: str) -> EncoderSpec:
    spec = find(name, study.folder)
    return trusted(spec) if name in study.embedding.trust_remote_code else spec


def clocks_average_tiles(study: Study) -> bool:
    """Whether the clocks' features are means over tiles whose own features the study keeps."""
    name = study.embedding.encoders[0]
    return not study.inputs.features and (name == FINE_TUNED or not named_spec(study, name).tile_encoder)


AVERAGES_TILES = Need(clocks_average_tiles, "List a tile encoder first under [embedding].")


def encoder_spec(workspace: Workspace, name: str) -> EncoderSpec:
    """As `named_spec`, but also for the encoder that the study has fine-tuned."""
    if name == FINE_TUNED:
        return read_declaration(workspace.artifact(workspace.steps[FINE_TUNING_STEP]).path(f"/{DECLARATION}"))
    return named_spec(workspace.study, name)


def tile_feature_step(study: Study, name: str) -> str:
    """The step with the per-tile features that this encoder makes or, if it is a slide encoder, reads."""
    keys = {encoder_name: key for key, encoder_name in encoder_keys(study).items()}
    source = name if name == FINE_TUNED else named_spec(study, name).tile_encoder or name
    if source not in keys:
        raise HistoError(f'{name} reads the tile features of {source}. Add "{source}" to encoders.')
    return f"features/{keys[source]}"


def opened(workspace: Workspace, name: str) -> Encoder:
    from histo_assets.encoders.opening import open_encoder

    embedding = workspace.study.embedding
    return loaded_once(
        workspace,
        name,
        lambda: open_encoder(encoder_spec(workspace, name), embedding.device, embedding.precision),
    )


def with_encoders(tasks: Sequence[Task], names: Mapping[str, str]) -> tuple[list[Task], list[Encoder]]:
    """The tasks of a shared pass whose models load, and those models. The others get their errors."""
    encoders = []
    for task in tasks:
        try:
            encoders.append(opened(task.workspace, names[task.step.name.partition("/")[2]]))
        except DiskFullError:
            raise
        except HistoError as error:
            task.error = error
    return [task for task in tasks if not task.error], encoders


def loaded_once(workspace: Workspace, name: str, load: Callable[[], Encoder]) -> Encoder:
    """A model that fails to load is tried once in a run, not once for each slide."""
    if name not in workspace.unloadable:
        try:
            with plain_errors(workspace.study):
                return load()
        except DiskFullError:
            raise
        except HistoError as error:
            workspace.unloadable[name] = error
    raise workspace.unloadable[name].with_traceback(None)
