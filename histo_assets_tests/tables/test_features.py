import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from histo_assets.errors import HistoError
from histo_assets.store.features import SlideFeatures, write_h5ad
from histo_assets.tables.features import read_features


def test_real_files(shared_data):
    path = shared_data / "features" / "hipt_lung.parquet"
    hipt = read_features(path)
    assert hipt.slide_ids == pl.read_parquet(path)["Tissue Sample ID"].to_list()
    np.testing.assert_array_equal(hipt.values, pl.read_parquet(path).drop("Tissue Sample ID").to_numpy())
    path = shared_data / "features" / "hisnuc_nuclear_features.csv"
    nuclear = read_features(path)
    assert nuclear.obs.columns == ["slide_id", "sheet"]
    np.testing.assert_array_equal(
        nuclear.values, np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(2, 26))
    )


@pytest.mark.parametrize(
    "header",
    [
        "age",
        "Age (years)",
        "age_at_biopsy",
        "PredictedAge",
        "AGE2",
        "Sex",
        "DonorID",
        "n_tiles",
        "mpp",
        "fold",
        "Unnamed: 0",
    ],
)
def test_metadata_is_never_a_feature(write, header):
    features = read_features(write(f"slide_id,{header},average,image_fold_area\na,50,1,2\nb,60,3,4\n"))
    assert features.names == ["average", "image_fold_area"]
    assert features.obs.columns == ["slide_id", header]


@pytest.mark.parametrize(
    "content",
    [
        ",0,1\na,0.5,1\nb,2,3\nc,4,5\n",
        ",0,1,group\na,0.5,1,control\nb,2,3,case\nc,4,5,case\n",
        ",wsi,0,1\n0,a.svs,0.5,1\n1,b.svs,2,3\n2,c.svs,4,5\n",
        "X,slide_id,0,1\n1,a,0.5,1\n2,b,2,3\n3,c,4,5\n",
        "0\t1\na\t0.5\t1\nb\t2\t3\nc\t4\t5\n",
        "Embeddings\n;0;1\na;0,5;1\nb;2;3\nc;4;5\nTotal;6,5;9\n",
        "file,0,1,notes\nout/a.h5,0.5,1,NA\nout/b.h5,2,3,NA\nout/c.h5,4,5,NA\n",
    ],
)
def test_layouts(write, content):
    features = read_features(write(content))
    assert (features.slide_ids, features.names) == (["a", "b", "c"], ["0", "1"])
    assert features.values.tolist() == [[0.5, 1], [2, 3], [4, 5]]


def test_vectors_in_one_parquet_column(tmp_path):
    pl.DataFrame({"slide_id": ["a", "b"], "x": [[1.0, 2.0], [3.0, 4.0]]}).write_parquet(
        tmp_path / "a.parquet"
    )
    features = read_features(tmp_path / "a.parquet")
    assert (features.names, features.values.tolist()) == (["x_0", "x_1"], [[1, 2], [3, 4]])


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "NA", "#DIV/0!", "1.2.3"])
def test_a_bad_cell_is_named(write, cell):
    with pytest.raises(HistoError, match="row 3, column 'g': a feature must be a finite"):
        read_features(write(f"slide_id,f,g\na,1.5,2\nb,3,{cell}\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("slide_id,f\na,1\nA,2\n", "rows 2, 3.*duplicate"),
        ("slide_id,f,g\na,1,NaN\n", "row 2, column 'g'"),
        ("slide_id,f,f\na,1,2\n", "several columns named f"),
        ("slide_id,age\na,1\n", "no feature columns"),
        ("slide_id,f\na,1,5\nb,2,5\n", "row 2: more cells"),
        (",f,g\n0,1,2\n1,3,4\n2,5,6\n", "no column for slide_id"),
        ("a,0.1234,0.5678\nb,0.1234,0.5678\n", "no header row"),
    ],
)
def test_faults(write, content, message):
    with pytest.raises(HistoError, match=message):
        read_features(write(content))


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_h5ad(tmp_path, write):
    def round_trip(ids, values):
        features = SlideFeatures(pl.DataFrame({"slide_id": ids}), np.array(values), ["f", "age"])
        write_h5ad(features, tmp_path / "a.h5ad")
        return read_features(tmp_path / "a.h5ad")

    features = round_trip(["e\u0301.svs", "b"], [[1.0, 50], [2, np.nan]])
    assert (features.slide_ids, features.names, features.values.tolist()) == (["é", "b"], ["f"], [[1], [2]])
    assert features.obs.columns == ["slide_id", "age"]
    with pytest.raises(HistoError, match="row 2, column 'f'"):
        round_trip(["a", "b"], [[1.0, 50], [np.inf, 60]])
    with pytest.raises(HistoError, match=r"rows 1, 2.*duplicate"):
        round_trip(["a", "a"], [[1.0, 50], [2, 60]])
    with pytest.raises(HistoError, match="not a whole h5ad"):
        read_features(write((tmp_path / "a.h5ad").read_bytes()[:500], "cut.h5ad"))


def test_tables_load_without_pandas(write):
    script = (
        "import sys, pathlib; from histo_assets.tables.features import read_features;"
        "read_features(pathlib.Path(sys.argv[1])); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, write("slide_id,f\na,1\n")]).returncode == 0
