"""GTEx's dbGaP variables as donor factors. The sorting of variables into groups is model-labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

FACTORS_SCHEMA = pl.Schema(
    dict.fromkeys(("donor_id", "factor", "label", "factor_group", "kind"), pl.String)
    | {"value": pl.Float64, "level": pl.String}
)
"""A row for each known value. `kind` is flag or number, with a `value`, or category, with a `level`."""

CORE_FACTORS = {
    "age": ("Age", "demographics"),
    "sex": ("Sex", "demographics"),
    "cohort": ("Cohort", "death"),
    "hardy_scale": ("Hardy scale", "death"),
    "ischemic_minutes": ("Ischemic time (minutes)", "death"),
    "autolysis": ("Autolysis", "death"),
    "batch": ("Batch", "handling"),
}
_BEHAVIOUR = (
    *("MHSMKSTS", "MHDRNKSTS", "MHCOCAINE5", "MHHEROIN", "MHIVDRG5", "MHPLLABS", "MHSDRGABS", "MHSUBABSA"),
    *("MHSUBABSB", "MHSTRDLT", "MHTTOO12M", "MHTTOONP", "MHPRCNP", "MHTXCEXP", "MHNPHYS4W"),
)
# Questions that decide who may donate: residence, contacts and the like. They are not diseases.
_SCREENING = (
    *(
        "MHBLDDND",
        "MHDTND72H",
        "MHEURO5",
        "MHNRTHEUR",
        "MHUK8096",
        "MHHEPBCT",
        "MHHEPCCT",
        "MHHIVCT",
        "MHHIVNT",
    ),
    *(
        "MHMSXWMA",
        "MHMSXWMB",
        "MHSXMDA",
        "MHSXMDB",
        "MHRBSANML",
        "MHSMLPXCT",
        "MHSMLPXVC",
        "MHWNVCT",
        "MHSRC",
    ),
)
_CATEGORIES = {"RACE": "demographics", "ETHNCTY": "demographics"} | dict.fromkeys(
    ("DTHMNNR", "DTHPLCE", "DTHSEASON"), "death"
)
_ANSWERS = {"0": 0.0, "no": 0.0, "negative": 0.0, "1": 1.0, "yes": 1.0, "positive": 1.0}
_NO_ANSWER = ["96", "97", "98", "99", "unknown", "not reported", "not performed", "indeterminate"]
_MIN_CASES = 2


@dataclass(frozen=True)
class Factor:
    name: str
    label: str
    group: str
    kind: str
    levels: list[str]
    """Of a category; otherwise empty."""
    values: np.ndarray
    """Donors x 1, or one-hot donors x levels. NaN where unknown."""


def donor_factors(values: pl.DataFrame, variables: pl.DataFrame, core: pl.DataFrame) -> pl.DataFrame:
    """From the tables `stg_dbgap_values`, `raw_dbgap_variables` and `stg_dbgap_donors`."""
    descriptions = dict(variables.select(pl.col("variable").str.to_uppercase(), "description").iter_rows())
    tables = [core_factors(core)]
    for name, label, group, kind, column in _cleaned(values, core["donor_id"]):
        tables.append(
            _long(core["donor_id"], name, label or descriptions.get(name) or name, group, kind, column)
        )
    return pl.concat(tables).sort("factor", "donor_id")


def core_factors(donors: pl.DataFrame) -> pl.DataFrame:
    """The factors that need no dbGaP access, from a table with a row for each donor."""
    return pl.concat(
        _long(
            donors["donor_id"],
            name,
            *about,
            "category" if donors[name].dtype == pl.String else "number",
            donors[name],
        )
        for name, about in CORE_FACTORS.items()
        if name in donors.columns
    )


def factors_of(factors: pl.DataFrame, donors: Sequence[str]) -> list[Factor]:
    """Each factor that varies among these donors and is known for half of them, in the donors' order."""
    places = pl.DataFrame({"donor_id": donors}, schema={"donor_id": pl.String}).with_row_index("place")
    found = []
    for rows in factors.join(places, on="donor_id").sort("factor").partition_by("factor"):
        levels = rows["level"].drop_nulls().unique().sort().to_list()
        known = (
            rows["level"].to_numpy()[:, None] == np.array(levels)
            if levels
            else rows.select("value").to_numpy()
        )
        if 2 * len(rows) >= len(donors) and (known != known[0]).any():
            values = np.full((len(donors), known.shape[1]), np.nan)
            values[rows["place"].to_numpy()] = known
            name, label, group, kind = rows.select("factor", "label", "factor_group", "kind").row(0)
            found.append(Factor(name, label, group, kind, levels, values))
    return found


def _long(donors: pl.Series, name: str, label: str, group: str, kind: str, column: pl.Series) -> pl.DataFrame:
    filled, empty = ("level", "value") if kind == "category" else ("value", "level")
    fixed = {"factor": name, "label": label, "factor_group": group, "kind": kind, empty: None}
    rows = pl.DataFrame({"donor_id": donors, filled: column}).drop_nulls()
    rows = rows.with_columns(**{key: pl.lit(text) for key, text in fixed.items()})
    return rows.select(*FACTORS_SCHEMA).cast(FACTORS_SCHEMA)


def _cleaned(
    values: pl.DataFrame, donors: pl.Series
) -> Iterator[tuple[str, str | None, str, str, pl.Series]]:
    by_variable = values.partition_by("variable", as_dict=True)

    def read(name: str, column: str = "value") -> pl.Series:
        answers = by_variable.get((name,), values.clear())
        return donors.to_frame().join(answers, on="donor_id", how="left", maintain_order="left")[column]

    def words(name: str) -> pl.Series:
        return read(name).str.to_lowercase().str.strip_suffix(".0")

    flags = {}
    for name in sorted(str(key[0]) for key in by_variable):
        # Among nothing but noes and yeses, 96 to 99 are codes even without the dictionary.
        if (group := _flag_group(name)) and words(name).is_in([*_ANSWERS, *_NO_ANSWER]).all():
            flags[name] = (group, words(name).replace_strict(_ANSWERS, default=None, return_dtype=pl.Float64))
    if "MHPNMIAB" in flags and "MHPNMNIA" in flags:
        both = pl.select(pl.max_horizontal(flags.pop("MHPNMIAB")[1], flags["MHPNMNIA"][1]))
        flags["MHPNMNIA"] = ("morbidity", both.to_series())
    for name, (group, flag) in flags.items():
        if flag.sum() >= _MIN_CASES:
            yield name, None, group, "flag", flag
    for name, group in _CATEGORIES.items():
        level = read(name, "label").fill_null(read(name))
        yield (
            name,
            None,
            group,
            "category",
            level.set(words(name).is_in(_NO_ANSWER).fill_null(value=False), None),
        )

    def measure(name: str, metric_unit: str, to_metric: float) -> pl.Expr:
        is_metric = pl.lit(words(f"{name}U")).str.starts_with(metric_unit).fill_null(value=False)
        return pl.lit(read(name, "number")).replace(0, None) * pl.when(is_metric).then(1).otherwise(to_metric)

    degrees = pl.lit(read("TRCRTMP", "number")).replace(0, None)
    smoked = pl.lit(read("MHSMKNMB", "number") * read("MHSMKYRS", "number"))
    period_days = {"day": 1.0, "week": 7.0, "month": 30.4, "year": 365.25}
    days = words("MHSMKPRD").replace_strict(period_days, default=1.0, return_dtype=pl.Float64)
    never_smoked = pl.lit(words("MHSMKSTS").is_in(["no", "0"]))
    numbers = {
        "HGHT": ("Height (cm)", "demographics", measure("HGHT", "c", 2.54)),
        "WGHT": ("Weight (kg)", "demographics", measure("WGHT", "k", 0.45359237)),
        "BMI": (None, "demographics", pl.lit(read("BMI", "number"))),
        # The unit column is unreliable: some "F" values are Celsius. No body is at 50 C or below 50 F.
        "TRCRTMP": (
            "Core temperature (C)",
            "death",
            pl.when(degrees < 50).then(degrees).otherwise((degrees - 32) / 1.8),
        ),
        "smoking_amount": (
            "Smoked a day x years",
            "behaviour",
            pl.when(never_smoked).then(0).otherwise(smoked / days),
        ),
    }
    for name, (label, group, number) in numbers.items():
        yield name, label, group, "number", pl.select(number).to_series()
    # The clock is a circle, so its hours cannot be one number.
    quarter = read("DTHTIME").str.extract(r"^(\d\d?):").cast(pl.Int64) % 24 // 6
    parts = dict(enumerate(["night", "morning", "afternoon", "evening"]))
    yield (
        "DTHTIME",
        "Time of death",
        "death",
        "category",
        quarter.replace_strict(parts, default=None, return_dtype=pl.String),
    )


def _flag_group(name: str) -> str | None:
    if name in _BEHAVIOUR:
        return "behaviour"
    if name in ("DTHRFG", "DTHVNT"):
        return "death"
    return None if name in _SCREENING else {"MH": "morbidity", "LB": "serology"}.get(name[:2])
