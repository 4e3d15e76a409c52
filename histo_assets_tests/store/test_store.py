import csv
import io
import os
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.engine import warehouse
from histo_assets.engine.artifacts import Artifact, Stamp
from histo_assets.errors import HistoError
from histo_assets.store.atomic import atomic
from histo_assets.store.digests import DigestMemo
from histo_assets.store.exports import to_csv
from histo_assets.store.names import safe_key, tissue_slugs

NAMES = st.sets(st.text(min_size=1) | st.text("ab./\\|,[] +-", min_size=1), max_size=8)


@given(NAMES)
def test_any_names_give_distinct_keys_that_stay_in_their_folder(names):
    for keys in ([safe_key(name) for name in names], list(tissue_slugs(names).values())):
        assert len(set(keys)) == len(names)
        assert all(re.fullmatch(r"\w[\w.-]*", key, re.ASCII) and ".." not in key for key in keys)


def test_ordinary_names_stay_readable():
    assert safe_key("GTEX-1117F-0126") == "GTEX-1117F-0126"
    assert list(tissue_slugs(["Skin - Sun Exposed (Lower leg)"]).values()) == ["skin-sun-exposed-lower-leg"]


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (target := tmp_path / "a.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(target) as draft:
        draft.write_text("half") / 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_artifact_counts_only_while_it_is_whole(tmp_path):
    artifact = Artifact(str(tmp_path / "a"), tmp_path / "a.stamp.json")
    (draft := tmp_path / "draft").write_text("whole")
    artifact.commit(stamp := Stamp("inputs", sizes={".txt": 5}), {".txt": draft})
    assert artifact.read_stamp() == stamp
    artifact.path(".txt").write_text("wh")
    assert artifact.read_stamp() is None
    artifact.commit(Stamp("other inputs", error="no"), {})
    assert not artifact.path(".txt").exists()


def test_a_files_digest_follows_its_content_not_its_time(tmp_path):
    memo = DigestMemo(tmp_path / "memo")
    (path := tmp_path / "slide").write_text("one")
    first = memo(path)
    os.utime(path, (0, 0))
    assert memo(path) == first
    path.write_text("two")
    assert memo(path) != first


def test_exported_text_is_never_a_formula():
    table = pl.DataFrame({"=id": ["=1+1", "@x", "-2+3", "plain"], "gap": [-1.5, 2.0, None, 0.0]})
    rows = list(csv.reader(io.StringIO(to_csv(table))))
    assert rows == [["'=id", "gap"], ["'=1+1", "-1.5"], ["'@x", "2.0"], ["'-2+3", ""], ["plain", "0.0"]]


@pytest.fixture
def database(tmp_path):
    warehouse.build({"t": pl.DataFrame({"a": [1]})}, {"t": "A table."}, tmp_path / "w.duckdb")
    return tmp_path / "w.duckdb"


@pytest.mark.parametrize(
    ("sql", "words"),
    [("", "gives no table"), ("-- nothing", "gives no table"), ("SELECT INTERVAL 1 DAY", "Cast it")],
)
def test_a_query_with_nothing_to_show_is_refused_in_words(database, sql, words):
    with pytest.raises(HistoError, match=words):
        warehouse.query(database, sql)


def test_lists_structs_and_enums_are_written_as_text(database):
    table = warehouse.query(database, "SELECT [a, 2] l, {'a': a} s, '=1'::ENUM('=1') e, NULL::INT[] n FROM t")
    assert list(csv.reader(io.StringIO(to_csv(table))))[1] == ["[1, 2]", "{'a': 1}", "'=1", ""]
