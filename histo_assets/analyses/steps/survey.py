"""Which analyses the study's inputs allow."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from histo_assets.donors.sample_handling import has_handling
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.store.atomic import write_text
from histo_assets.study import STUDY_FILE, Study
from histo_assets.tables.metadata import load_metadata
from histo_assets.tables.samples import read_samples

_SURVEY_FILE = ".metadata_survey.json"


class _Survey(NamedTuple):
    has_pathology: bool = False
    has_ischemic_time: bool = False
    tissue_sizes: Sequence[int] = ()
    has_own_variables: bool = False
    has_repeat_biopsies: bool = False
    batch_columns: Sequence[str] = ()


def has_pathology(study: Study) -> bool:
    """Whether the tables `slide_pathology` and `pathology_burden` exist."""
    return _survey(study).has_pathology


def has_ischemic_time(study: Study) -> bool:
    return (
        bool(study.inputs.dbgap_phenotypes or has_handling(study.inputs.sample_attributes))
        or _survey(study).has_ischemic_time
    )


def has_own_variables(study: Study) -> bool:
    return _survey(study).has_own_variables


def has_repeat_biopsies(study: Study) -> bool:
    return _survey(study).has_repeat_biopsies


def batch_columns(study: Study) -> Sequence[str]:
    return _survey(study).batch_columns


def count_large_tissues(study: Study) -> int:
    return sum(size >= study.analysis.min_slides for size in _survey(study).tissue_sizes)


def read_attributes(workspace: Workspace) -> pl.DataFrame | None:
    """The molecular samples' donors and tissues, if the study lists them."""
    path = workspace.study.inputs.sample_attributes
    return read_samples(path, workspace.inputs.metadata["tissue"].unique()) if path else None


def _survey(study: Study) -> _Survey:
    """Kept on disk, since every command and run declares the steps and GTEx's table is slow to read."""
    path, memo = study.inputs.metadata, study.folder / _SURVEY_FILE
    try:
        version = [str(path), path.stat().st_mtime_ns, path.stat().st_size, repr(study.inputs.columns)]
        version += _Survey._fields
        with suppress(FileNotFoundError, ValueError):
            if (kept := json.loads(memo.read_bytes()))[0] == version:
                return _Survey(*kept[1])
        table = load_metadata(path, ["donor_id", "tissue"], study.inputs.columns)
    except HistoError, OSError:
        # The graph must still load: raw_slides reports the fault.
        return _Survey()
    metadata = table.rows
    biopsies = metadata.drop_nulls("age").select("donor_id", "tissue", "age", "visit").unique()
    survey = _Survey(
        metadata["pathology_categories"].count() > 0,
        metadata["ischemic_minutes"].count() > 0,
        metadata["tissue"].unique_counts().to_list(),
        bool(table.variables),
        biopsies.select("donor_id", "tissue").is_duplicated().any(),
        table.batch_columns,
    )
    if (study.folder / STUDY_FILE).exists():
        with suppress(OSError):
            write_text(memo, json.dumps([version, survey]))
    return survey
