from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.api.inputs import as_metadata
from histo_assets.errors import HistoError
from histo_assets.tables.metadata import load_metadata, read_metadata

HEADER = "slide_id,donor_id,tissue,"
SPELLINGS = [
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%m/%d/%Y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d%b%Y",
    "%Y%m%d",
    "%Y-%m-%d %H:%M:%S",
    None,
]


@given(st.dates(date(1920, 1, 1), date(1999, 1, 1)), st.sampled_from(SPELLINGS))
def test_any_spelling_of_two_dates_gives_the_age(born, spelling):
    collected = date(2021, 3, 25)
    dates = [[day.strftime(spelling) if spelling else day] for day in (born, collected)]
    table = pl.DataFrame({"slide_id": ["a"], "DOB": dates[0], "Seen": dates[1]})
    rows = as_metadata(table, ["age"], {"collection_date": "Seen"}).rows
    assert rows.select("age", "age_kind").row(0) == (pytest.approx((collected - born).days / 365.25), "exact")


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ("03/04/1950,05/07/2020", "whether days or months come first"),
        ("23/04/50,25/07/20", "all four digits"),
        ("2020-01-01,1950-01-01", "impossible age"),
    ],
)
def test_dates_in_doubt_are_refused_unseen(write, dates, message):
    path = write(f"{HEADER}birth date,biopsy date\na,d,Lung,{dates}\n")
    with pytest.raises(HistoError, match=message) as error:
        read_metadata(path)
    assert "1950" not in str(error.value).replace(str(path), "")


def test_several_ages_are_repeat_biopsies_unless_they_look_like_a_slip(write):
    rows = [f"{donor}{at},{donor},Lung,{50 + at}" for donor in "abc" for at in (0, 4)]
    loaded = load_metadata(write("\n".join([HEADER + "age", *rows])))
    assert (loaded.rows["age"].to_list(), "repeat biopsies: 3" in loaded.notes[0]) == ([50, 54] * 3, True)
    with pytest.raises(HistoError, match="add a column visit"):
        read_metadata(write("\n".join([HEADER + "age", *rows[:3]])))
    visits = [f"{row},V{at}" for at, row in enumerate(rows[:3])]
    assert read_metadata(write("\n".join([HEADER + "age,Visit", *visits])))["age"].to_list() == [50, 54, 50]
