"""Whether ages are exact, what to say where they are not, and how finely to write them."""

import polars as pl


def age_kind_of(rows: pl.DataFrame) -> str:
    """`exact`, `bracket_midpoint` and so on, joined by `+` where the rows mix them."""
    return "+".join(sorted(rows["age_kind"].drop_nulls().unique()))


def age_caveat(age_kind: str) -> str | None:
    stand_ins = {
        "bracket_midpoint": "midpoints of age brackets",
        "lower_bound": "lower bounds, such as 90 for 90+",
    }
    used = [words for kind, words in stand_ins.items() if kind in age_kind]
    if not used:
        return None
    return f"{'Some ages' if 'exact' in age_kind else 'Ages'} are {' or '.join(used)}, not exact ages."


def years(value: float, sign: str = "") -> str:
    """To a tenth, or finer for the ages and errors of a short life."""
    return f"{value:{sign}z.{1 if abs(value) >= 2 else 2}f}"


def age_step(ages: pl.Series) -> float:
    """A round width for bands of age: a decade for people, and less where even the oldest are young."""
    return next((step for step in (10, 2, 0.5) if (ages >= 2 * step).any()), 0.1)
