import numpy as np
import polars as pl
import pytest

from histo_assets.store.features import SlideFeatures
from histo_assets.tables.matching import Match, match, respell


def ids(*slide_ids):
    return pl.DataFrame({"slide_id": slide_ids})


def test_both_sides_are_listed():
    result = match(["a", "b"], ids("b", "c"))
    assert result == Match(["b"], ["a"], ["c"])
    assert result.describe()[1:] == ["Slides without a row: 1 (a)", "Rows without a slide: 1 (c)"]


@pytest.mark.parametrize(
    ("slide", "row", "hint"),
    [
        ("0012", "12", "leading zeros"),
        ("S_1", "S-1", "punctuation"),
        ("12", "12.0", "after a dot"),
        ("a", "A", "case"),
    ],
)
def test_near_misses_get_a_hint(slide, row, hint):
    assert hint in match([slide], ids(row)).describe()[-1]


def test_respell():
    features = SlideFeatures(ids("ab", "cd"), np.zeros((2, 1)), ["f"])
    assert respell(features, ids("AB")).slide_ids == ["AB", "cd"]
