import polars as pl

from histo_assets.engine.sql_models import parse_model, sql_models
from histo_assets.engine.warehouse import connect

MODEL = """\
-- Ages of visits.
-- unique: donor_id visit
-- warn references: donor_id donors
-- range: age 0 125
WITH recent AS (SELECT * FROM visits) SELECT * FROM recent JOIN sites USING (site) -- not_a_table
"""


def test_lineage_comes_from_the_query_and_checks_count_offenders(tmp_path):
    (path := tmp_path / "ages.sql").write_text(MODEL)
    model = parse_model(path)
    assert (model.description, model.tables) == ("Ages of visits.", ("donors", "sites", "visits"))
    assert [check.is_blocking for check in model.checks] == [True, False, True]
    checked = pl.DataFrame(
        {"donor_id": ["a", "a", "b", "b"], "visit": [1, 1, 1, None], "age": [30, 130, None, 0]}
    )
    with connect({"checked": checked, "donors": pl.DataFrame({"donor_id": ["a"]})}) as database:
        assert [database.sql(check.sql).fetchall()[0][0] for check in model.checks] == [3, 2, 1]


def test_every_model_is_described_and_checked():
    assert len(sql_models()) >= 10
    for model in sql_models():
        assert model.description, model.name
        assert model.checks, model.name
