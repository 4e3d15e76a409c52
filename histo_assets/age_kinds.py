"""Whether ages are exact, and what to say where they are not."""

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
