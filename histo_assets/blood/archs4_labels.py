"""The editable rules that turn GEO's free text into a material, a disease and an age."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from histo_assets.blood.case_control import HEALTHY
from histo_assets.errors import HistoError
from histo_assets.settings import Settings
from histo_assets.tables.ages import MAX_AGE
from histo_assets.tables.text_files import read_text

DEFAULT_LABELS = Path(__file__).with_suffix(".toml")

_NEXT_KEY = re.compile(r"[,;\t](?=[^,;\t:]+:)")
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(?:(mo|w|d)[a-z]*|y[a-z/. ]*)?(?: old)?")
_YEARS = {None: 1, "mo": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}


class Keys(Settings):
    tissue: list[re.Pattern]
    cell_type: list[re.Pattern]
    cell_line: list[re.Pattern]
    disease: list[re.Pattern]
    treatment: list[re.Pattern]
    age: list[re.Pattern]
    subject: list[re.Pattern]


class Labels(Settings):
    format_version: Literal[1]
    version: str
    origin: str
    min_age: float
    max_aligned_reads: float
    max_single_cell_probability: float
    min_group_samples: int
    min_series_samples: int
    instrument: re.Pattern
    excluded_series: frozenset[str]
    keys: Keys
    materials: dict[str, re.Pattern]
    exclusions: dict[str, re.Pattern]
    diseases: dict[str, re.Pattern]

    @field_validator("diseases")
    @classmethod
    def _has_controls(cls, diseases: dict[str, re.Pattern]) -> dict[str, re.Pattern]:
        if HEALTHY not in diseases:
            raise ValueError(f"needs an entry named {HEALTHY}")
        return diseases

    def describe(self, sample: dict[str, Any]) -> dict[str, Any] | None:
        """From a sample's fields in `meta/samples`. None if it is not blood."""
        fields = self._fields(sample["characteristics_ch1"])
        source = _plain(sample["source_name_ch1"])
        if not (material := _name(self.materials, fields.get("tissue") or fields.get("cell_type") or source)):
            return None
        cells = _name(self.materials, fields["cell_type"]) if "cell_type" in fields else material
        series = sorted(re.findall(r"GSE\d+", sample["series_id"])) or [sample["series_id"]]
        disease = _name(self.diseases, fields.get("disease", ""))
        age = float(found[1]) * _YEARS[found[2]] if (found := _AGE.fullmatch(fields.get("age", ""))) else None
        text = f"{source} {_plain(sample['characteristics_ch1'])}"
        reasons = {
            "single cell": not sample["singlecellprobability"] < self.max_single_cell_probability,
            "cell line": "cell_line" in fields,
            "sorted cells": cells is None,
            "no disease label": "disease" not in fields,
            "label not mapped": disease is None,
            "treated": "treatment" in fields,
            **{reason: pattern.search(text) for reason, pattern in self.exclusions.items()},
            "too young": age is not None and age < self.min_age,
            "excluded series": self.excluded_series.intersection(series),
            "instrument": not self.instrument.search(_plain(sample["instrument_model"])),
            "too many reads": sample["readsaligned"] >= self.max_aligned_reads,
        }
        return {
            "sample_id": sample["geo_accession"],
            "subject_id": fields.get("subject") or sample["geo_accession"],
            "series": ",".join(series),
            # Materials are listed most specific first: `tissue: blood, cell type: PBMC` is PBMC.
            "material": next(name for name in self.materials if name in (material, cells)),
            "label": fields.get("disease"),
            "disease": disease,
            "age": age if age is not None and age <= MAX_AGE else None,
            "exclusion_reason": next((reason for reason, applies in reasons.items() if applies), None),
        }

    def _fields(self, characteristics: str) -> dict[str, str]:
        """`key: value,key: value`, where a value may hold commas too."""
        pairs = [part.partition(":") for part in _NEXT_KEY.split(characteristics)]
        stated = {_plain(key): _plain(value) for key, _, value in pairs}
        return {
            name: value
            for name, patterns in self.keys
            for pattern in reversed(patterns)
            for key, value in stated.items()
            if pattern.fullmatch(key) and value not in ("", "na", "n/a", "--", "unknown")
        }


def read_labels(path: Path | None = None) -> Labels:
    path = path or DEFAULT_LABELS
    try:
        return Labels.checked(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise HistoError(f"{path}: {error}") from None


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").replace("\u2019", "'").split())


def _name(patterns: dict[str, re.Pattern], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if pattern.fullmatch(text)), None)
