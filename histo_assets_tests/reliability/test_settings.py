"""Each key of study.toml reaches the fingerprints of the steps that read it, and of no others."""

import copy
import tomllib
import typing
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path

import pytest
import tomlkit

from histo_assets.settings import Settings
from histo_assets.store.digests import digest
from histo_assets.studies.registry import open_workspace
from histo_assets.study import Study
from histo_assets_tests.reliability.tiny import LUNG_SLIDE, slide_path

pytestmark = pytest.mark.slow

_CASES = tomllib.loads(Path(__file__).with_name("settings.toml").read_text())
_WHERE_WORK_RUNS = ("folder", "scratch.", "kubernetes.")
_SUMMARIES = {"report", "warehouse"}


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *typing.get_args(field.annotation))
        tables = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)]
        named = ".x" if typing.get_origin(field.annotation) is dict else ""
        yield from keys_of(tables[0], f"{prefix}{name}{named}.") if tables else [prefix + name]


def test_every_key_has_a_case():
    keys = {key for key in keys_of(Study) if not key.startswith(_WHERE_WORK_RUNS)}
    assert keys - {"inputs.features", "cohorts.x.features"} == set(_CASES["change"]), (
        "add new keys to settings.toml"
    )


def own_inputs(study, settings):
    """For each step, all that its fingerprints hold besides the results upstream."""
    (study / "study.toml").write_text(tomlkit.dumps(settings))
    workspace, found = open_workspace(study), {}
    for step in workspace.steps.values():
        keys = workspace.keys(step.scope) or ["lung"]
        found[step.name] = digest([keys, [step.settings(workspace, key) for key in keys]])
    return found


def test_each_key_reaches_the_steps_that_read_it(finished):
    study = finished.study
    base = tomllib.loads((study / "study.toml").read_text())
    for section, values in _CASES["everything_on"].items():
        base[section] = base.get(section, {}) | values
    _write_files(study)
    before, wrong = own_inputs(study, base), {}
    for key, (value, readers) in _CASES["change"].items():
        *tables, name = key.split(".")
        reduce(lambda table, own: table.setdefault(own, {}), tables, changed := copy.deepcopy(base))[name] = (
            value
        )
        after = own_inputs(study, changed)
        reached = {step for step in before | after if before.get(step) != after.get(step)} - _SUMMARIES
        missed = [own for own in readers.split() if not any(fnmatchcase(step, own) for step in reached)]
        extra = [step for step in reached if not any(fnmatchcase(step, own) for own in readers.split())]
        if missed or extra:
            wrong[key] = {"missed": missed, "needless": sorted(extra)}
    assert not wrong


def _write_files(study):
    metadata = (study / "inputs" / "metadata.csv").read_text().splitlines()
    for name, category in (("one", "fibrosis"), ("two", "atrophy")):
        (study / name).write_text(name)
        rows = [f"{metadata[0]},pathology_categories", *(f"{row},{category}" for row in metadata[1:])]
        (study / f"{name}.csv").write_text("\n".join(rows))
        (study / f"{name}-slides").mkdir()
        for slide in (name, *(row.split(",")[0] for row in metadata[1:])):
            (study / f"{name}-slides" / f"{slide}.svs").hardlink_to(slide_path(study, LUNG_SLIDE))
