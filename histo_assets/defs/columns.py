"""Tables' columns in the UI, with the meaning of those that many tables share."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

_MEANINGS = {
    "age": "In years.",
    "age_bio": "age + gap_adj. It contains the true age, so it says nothing about accuracy.",
    "age_kind": "Whether ages are exact, the midpoints of brackets, or lower bounds.",
    "baseline_mae_years": "The error of guessing the mean age.",
    "beats_null": "Whether the blood model does better than chance.",
    "blood_gap": "The tissue's age gap as predicted from blood, in years.",
    "drift_years": "How far small errors in the features move a prediction.",
    "fold": "The donor's cross-validation fold.",
    "gap": "Predicted minus true age, in years. Positive is older-looking.",
    "gap_adj": "The gap less its trend with age. Use this in associations.",
    "looks_like": "Another organ, if all of the slide's nearest slides are of it.",
    "lower": "The lower end of the 90% prediction interval.",
    "mae_years": "Mean absolute error.",
    "mpp": "Microns per pixel.",
    "null_mae_years": "The mean error of the fits to shuffled values.",
    "permutation_p": "The share of fits to shuffled values that do as well.",
    "predicted_age": "In years.",
    "q": "The p-value, corrected for the number of tests (Benjamini-Hochberg).",
    "upper": "The upper end of the 90% prediction interval.",
}


def table_schema(columns: Mapping[str, Any]) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(name, str(kind), _MEANINGS.get(name)) for name, kind in columns.items()]
    )
