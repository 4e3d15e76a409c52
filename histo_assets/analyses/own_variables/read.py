"""A column as people type it, as numbers to test."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from histo_assets.analyses.own_variables.words import NO, REFERENCES, YES, ranks_of
from histo_assets.errors import HistoError, first_few
from histo_assets.tables.numbers import could_be_thousands, decimal_marks, parse_numbers
from histo_assets.tables.spelling import blank_missing, unify

MOST_LEVELS = 20

_LEAST_SHARE_NUMBERS = 0.8
_LONGEST_LEVEL = 40
_MISSING_CODES = [-9999, -999, -99, -9, 9, 99, 999, 9999]
_NUMBER, _UNIT = r"[-+\u2212]?[\d.,' ]*\d(?:[eE][-+]?\d+)?", r"[\p{L}%\u00b0][\p{L}/%\u00b2\u00b3\d]*"
_WITH_UNIT = rf"^[<>~\u2264\u2265=\s]*({_NUMBER})\s*({_UNIT})?$"
_DATE = r"^\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}([ T]|$)|^\d{1,2} \p{L}{3,9} \d{4}$|^\p{L}{3,9} \d{1,2},? \d{4}$"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_SKIPPED_BY_NAME = {
    "an id": "id ids uuid barcode mrn accession identifier initials filename url # unnamed",
    "a date": "date dob born timestamp datetime",
    "free text": "note notes comment comments remark remarks description",
}


class SkippedError(HistoError):
    """Its message says what the column is instead of a variable."""


@dataclass(frozen=True)
class Contrast:
    """One slope to estimate."""

    level: str
    """Or, for a number, the unit that the effect is per."""
    reference: str | None
    values: np.ndarray
    """NaN for the rows that take no part."""


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    cells: pl.Series
    """Numbers, or levels in one spelling each."""
    contrasts: list[Contrast]
    levels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_variable(cells: pl.Series, reference: str | None = None, *, is_asked_for: bool = False) -> Variable:
    """A header that says id, date or notes is believed, unless the user has asked for that column."""
    words = {word.lower() for word in _WORD.findall(cells.name)}
    for kind, listed in () if is_asked_for else _SKIPPED_BY_NAME.items():
        if words.intersection(listed.split()):
            raise SkippedError(kind)
    if not cells.count():
        raise SkippedError("empty")
    if cells.dtype.is_numeric():
        if not is_asked_for and cells.count() > MOST_LEVELS and cells.diff().drop_nulls().eq(1).all():
            raise SkippedError("an id")
        return _from_numbers(cells.cast(pl.Float64), None, [], reference)
    text = cells.cast(pl.String)
    # Most columns have few distinct cells, and the patterns are slow.
    distinct = text.drop_nulls().unique()
    if distinct.str.contains(_DATE).sum() > len(distinct) / 2:
        raise SkippedError("a date")
    return _numbers_in_text(text, distinct, reference) or _from_levels(_levels(text, distinct), reference)


def _numbers_in_text(text: pl.Series, distinct: pl.Series, reference: str | None) -> Variable | None:
    filled = blank_missing(distinct).drop_nulls()
    digits, units = (filled.str.extract(_WITH_UNIT, group) for group in (1, 2))
    if not digits.count():
        return None
    is_number = text.is_in(filled.filter(digits.is_not_null()).implode())
    n_filled = int(text.is_in(filled.implode()).sum())
    is_grade = units.count() and len(filled) <= MOST_LEVELS and ranks_of(filled.to_list())
    if not n_filled or is_number.sum() < _LEAST_SHARE_NUMBERS * n_filled or is_grade:
        return None
    if digits.str.contains(r"^0\d|^\d{16}").any():
        raise SkippedError("an id")
    if len(named := unify(units).drop_nulls().unique().sort().to_list()) > 1:
        if len(filled) <= MOST_LEVELS:
            return None
        raise SkippedError(f"in several units: {first_few(named)}")
    marks = decimal_marks(digits.drop_nulls())
    if len(marks) != 1 and (could_be_thousands(digits) & digits.str.contains(",")).any():
        raise SkippedError("in doubt: a comma could be decimal or separate thousands")
    parsed = parse_numbers(digits, "," if marks == {","} else ".")
    numbers = text.replace_strict(filled, parsed, default=None, return_dtype=pl.Float64)
    notes = [
        f"{n:,} cell(s) that are not numbers count as missing" for n in [n_filled - numbers.count()] if n
    ]
    notes += ["a cell such as <5 counts as its number"] * filled.str.contains("^[<>\u2264\u2265]").any()
    return _from_numbers(numbers, next(iter(named), None), notes, reference)


def _from_numbers(numbers: pl.Series, unit: str | None, notes: list[str], reference: str | None) -> Variable:
    numbers = numbers.set(~numbers.is_finite().fill_null(value=True), None)
    if codes := _missing_codes(numbers.drop_nulls().unique().to_numpy()):
        numbers = numbers.replace(codes, None)
        notes = [*notes, f"{', '.join(f'{code:g}' for code in codes)} counts as a code for missing"]
    distinct = numbers.drop_nulls().unique().sort()
    if len(distinct) <= 2 or (reference and len(distinct) <= MOST_LEVELS):
        labels = [f"{value:.10g}" for value in distinct]
        levels = numbers.replace_strict(distinct, labels, return_dtype=pl.String)
        return _from_levels(levels, reference or next(iter(labels), None), tuple(notes))
    in_header = re.search(r"[(\[]([^)\]]+)[)\]]\s*$", numbers.name)
    per = f"per {unit or (in_header[1] if in_header else 'unit')}"
    return Variable(
        numbers.name, "number", numbers, [Contrast(per, None, numbers.to_numpy())], (), tuple(notes)
    )


def _missing_codes(distinct: np.ndarray) -> list[float]:
    """Such as 999, where it lies far beyond all the other values."""
    is_code = np.isin(distinct, _MISSING_CODES)
    if len(others := distinct[~is_code]) < 2:
        return []
    is_far = (np.abs(distinct) >= 3 * np.abs(others).max()) | (
        (distinct < 0) & (others.min() >= 0) & (len(others) > 2)
    )
    return sorted(distinct[is_code & is_far].tolist())


def _levels(text: pl.Series, distinct: pl.Series) -> pl.Series:
    """`none` and `-` are levels beside grades and treatments, and missing values beside yes and no."""
    folded = distinct.str.to_lowercase()
    others = blank_missing(folded).drop_nulls().unique().to_list()
    kept = ["-"] * any("+" in word for word in others) + ["none"] * (not set(others) & set(NO))
    missing = distinct.filter(blank_missing(distinct).is_null() & ~folded.is_in(kept))
    text = text.replace(missing, None) if len(missing) else text
    if others and set(others) <= {*YES, *NO}:
        return text.replace(distinct, folded.is_in(YES).replace_strict({True: "yes", False: "no"}))
    return unify(text).rename(text.name)


def _from_levels(cells: pl.Series, reference: str | None, notes: tuple[str, ...] = ()) -> Variable:
    counts = (
        cells.drop_nulls().rename("level").value_counts().sort("count", "level", descending=[True, False])
    )
    levels = counts["level"].to_list()
    if len(levels) < 2:
        raise SkippedError("of one value" + "; if an empty cell means no, write no" * cells.has_nulls())
    if len(levels) > MOST_LEVELS or np.median([len(level) for level in levels]) > _LONGEST_LEVEL:
        raise SkippedError(f"free text or an id, with {len(levels):,} values")
    ranks = ranks_of(levels)
    by_word = {level.lower(): level for level in levels}
    if reference is None:
        usual = next((by_word[word] for word in REFERENCES if word in by_word), levels[0])
        reference = min(ranks, key=ranks.__getitem__) if ranks else usual
    elif (reference := by_word.get(reference.lower())) is None:
        raise HistoError(
            f"The reference of {cells.name!r} must be one of its levels: {first_few(levels, 20)}."
        )
    ordered = [
        reference,
        *sorted(set(levels) - {reference}, key=lambda level: (ranks and ranks[level], level)),
    ]
    places = cells.replace_strict(ordered, range(len(ordered)), return_dtype=pl.Float64).to_numpy()
    contrasts = [
        Contrast(level, reference, np.select([places == 0, places == at], [0.0, 1.0], np.nan))
        for at, level in enumerate(ordered)
        if at
    ]
    kind = "yes/no" if set(levels) in ({"yes", "no"}, {"0", "1"}) else "category"
    if ranks and len(set(ranks.values())) > 2:
        steps = cells.replace_strict(ranks, return_dtype=pl.Float64).to_numpy()
        kind, contrasts = "grade", [Contrast("per grade", None, steps), *contrasts]
    return Variable(cells.name, kind, cells, contrasts, tuple(ordered), notes)
