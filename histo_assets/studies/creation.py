"""Start a study: check the user's files, then write a commented study.toml."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import polars as pl
import tomlkit

from histo_assets.clocks.settings import ClockSettings
from histo_assets.donors import dbgap, gtex
from histo_assets.donors.exclusions import Exclusions
from histo_assets.donors.sample_handling import has_handling
from histo_assets.donors.steps import read_study_metadata
from histo_assets.encoders.catalogue import BUILT_IN
from histo_assets.encoders.registry import find
from histo_assets.errors import HistoError, first_few
from histo_assets.recipe import DEFAULT_ENCODER
from histo_assets.remote.addresses import is_address
from histo_assets.slides.index import study_slides
from histo_assets.store.atomic import write_text
from histo_assets.studies.registry import workspace_of
from histo_assets.study import STUDY_FILE, Inputs, Study
from histo_assets.tables.column_names import ColumnNames
from histo_assets.tables.feature_folders import feature_files
from histo_assets.tables.feature_sets import read_feature_files
from histo_assets.tables.matching import match, respell


def create_study(
    folder: Path,
    metadata: Path,
    slides: Path | str | None = None,
    features: Sequence[Path] = (),
    phenotypes: Sequence[Path] = (),
    encoder: str = DEFAULT_ENCODER,
    columns: ColumnNames | None = None,
) -> list[str]:
    """Returns what was matched and what was not. Nothing is written unless every file can be read."""
    folder = folder.resolve()
    if os.path.lexists(folder / STUDY_FILE):
        raise HistoError(f"{folder / STUDY_FILE} exists already. Edit it, or choose another folder.")
    address = {"slides": slides} if is_address(slides) else {}
    paths = {"metadata": metadata, "slides": None if address else slides}
    given = {
        name: Path(path).resolve() for name, path in (paths | _phenotype_files(phenotypes)).items() if path
    }
    inputs = Inputs.checked(
        given | address | {"features": [path.resolve() for path in features], "columns": columns or {}}
    )
    loaded = read_study_metadata(inputs)
    table = loaded.rows
    _refuse_files_in_the_way(Study(folder=folder, inputs=inputs))
    slide_ids, notes = _offered(inputs, table)
    found_slides = match(slide_ids, table)
    lines = [*found_slides.describe(), *notes, *loaded.kept]
    lines += _outlook(table.filter(pl.col("slide_id").is_in(found_slides.matched)))
    donors = set(table["donor_id"])
    for path, read in (
        (inputs.open_phenotypes, gtex.read_open_phenotypes),
        (inputs.dbgap_phenotypes, dbgap.read_values),
    ):
        if path:
            found = donors.intersection(read(path)["donor_id"])
            lines.append(f"Donors found in {path.name}: {len(found):,} of {len(donors):,}")
    if inputs.dbgap_phenotypes and not inputs.dbgap_dictionary:
        lines.append(
            "No XML dictionary lies beside the dbGaP file. Set inputs.dbgap_dictionary to decode its codes."
        )
    exclusions = Exclusions.known_for(table)
    if exclusions.slides or exclusions.tissues:
        lines.append(
            f"GTEx: study.toml excludes {len(exclusions.slides)} mislabelled slides "
            f"and {len(exclusions.tissues)} rare tissues."
        )

    document: dict = tomlkit.parse(
        files(__package__).joinpath("study_template.toml").read_text(encoding="utf-8")
    )
    document["inputs"].update({name: _as_setting(path, folder) for name, path in given.items()} | address)
    if named := [_as_setting(path, folder) for path in inputs.features]:
        document["inputs"]["features"] = named if len(named) > 1 else named[0]
    if inputs.columns:
        document["inputs"]["columns"] = {name: list(headers) for name, headers in inputs.columns.items()}
    document["embedding"]["encoders"][0] = encoder
    document["exclude"]["slides"].update(exclusions.slides)
    document["exclude"]["tissues"].update(exclusions.tissues)
    if folder.exists() and folder.stat().st_mode & 0o077:
        lines.append(f"Only you can now open {folder}, since results hold donors' ages.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    write_text(folder / STUDY_FILE, tomlkit.dumps(document))
    return lines


def _refuse_files_in_the_way(study: Study) -> None:
    workspace = workspace_of(study)
    workspace.check_outputs(workspace.steps.values())


def _offered(inputs: Inputs, table: pl.DataFrame) -> tuple[list[str], list[str]]:
    """The ids of the slides that are there, and notes on their files."""
    if inputs.features and all(path.is_dir() for path in inputs.features):
        # Pooling a folder can take minutes, and is the study's first step.
        spellings = {slide_id.lower(): slide_id for slide_id in table["slide_id"]}
        found = [slide_id for path in inputs.features for slide_id in feature_files(path)]
        return list(dict.fromkeys(spellings.get(slide_id.lower(), slide_id) for slide_id in found)), []
    if inputs.features:
        features = respell(read_feature_files(inputs.features), table)
        return features.slide_ids, list(features.notes)
    slides = study_slides(table, inputs.metadata, inputs.slides)
    absent = {
        slide.slide_id: str(slide.path) for slide in slides if not (slide.remote or slide.path.exists())
    }
    note = f"Rows whose path does not exist: {len(absent):,} ({first_few(list(absent.values()))})"
    return [slide.slide_id for slide in slides if slide.slide_id not in absent], [note] if absent else []


def _as_setting(path: Path, folder: Path) -> str:
    """Files inside the study are named relative to it, so that the folder can move."""
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def checked_encoder(name: str) -> str:
    """The name for study.toml. A slip would otherwise show only once every slide is tiled."""
    if name.lower() in BUILT_IN:
        return name
    spec = find(name, Path.cwd())
    if spec.name != name:
        # A declaration's path starts from here, and study.toml's paths from the study.
        return str(Path(name).expanduser().resolve())
    if spec.loader == "timm" and spec.source == name:
        from histo_assets.encoders.loaders import check_timm_name

        check_timm_name(spec)
    return name


def _outlook(matched: pl.DataFrame) -> list[str]:
    """Which tissues can get a clock, before hours go into embedding."""
    if matched.is_empty():
        return [
            "No slide matches a row, so there is nothing to fit yet. Check [inputs] slides in study.toml, "
            "and that each slide_id is a file's name without its extension."
        ]
    donors = matched.group_by("tissue").agg(pl.n_unique("donor_id"))
    rows = donors.sort("donor_id", "tissue", descending=[True, False]).rows()
    needed = ClockSettings().min_donors
    enough = [f"{tissue} ({count:,})" for tissue, count in rows if count >= needed]
    too_few = [f"{tissue} ({count:,})" for tissue, count in rows if count < needed]
    headings = {"Donors by tissue": enough, f"Too few donors for a clock, which needs {needed}": too_few}
    return [f"{heading}: {first_few(tissues)}" for heading, tissues in headings.items() if tissues]


def _phenotype_files(paths: Sequence[Path]) -> dict[str, Path | None]:
    found: dict[str, Path | None] = {}
    for path in paths:
        name = "dbgap_dictionary" if path.suffix.lower() == ".xml" else None
        name = name or ("sample_attributes" if has_handling(path) else None)
        name = name or ("dbgap_phenotypes" if dbgap.is_dbgap(path) else "open_phenotypes")
        if found.setdefault(name, path) != path:
            raise HistoError(f"{found[name]} and {path} are both {name.replace('_', ' ')}. Give one.")
    if (values := found.get("dbgap_phenotypes")) and "dbgap_dictionary" not in found:
        found["dbgap_dictionary"] = dbgap.find_dictionary(values)
    return found
