"""`fit` and `score` on tables in memory."""

import inspect
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import histo_assets as ha
from histo_assets.cli import standalone

IDS = [f"{number:03}" for number in range(30)]


@pytest.fixture(scope="module")
def metadata():
    ages = np.random.default_rng(0).integers(20, 70, len(IDS))
    return pd.DataFrame({"Slide ID": IDS, "patient": IDS, "tissue": "Lung", "age": ages})


@pytest.fixture(scope="module")
def features(metadata):
    values = metadata[["age"]].to_numpy() + np.random.default_rng(1).normal(0, 5, (len(IDS), 4))
    return pd.DataFrame(values, index=IDS, columns=list("abcd"))


@pytest.fixture(scope="module")
def from_files(features, metadata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    features.rename_axis("slide_id").to_parquet(folder / "features.parquet")
    metadata.to_csv(folder / "slides.csv", index=False)
    return ha.fit(str(folder / "features.parquet"), folder / "slides.csv", permutations=0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.rename_axis("slide_id").reset_index().iloc[::-1],
        lambda table: table.assign(age=50, n_tiles=7),
        lambda table: pl.from_pandas(table.reset_index(names="slide_id")),
        lambda table: anndata.AnnData(table),
        lambda table: anndata.AnnData(sparse.csr_matrix(table), obs=table[[]], var=table.T[[]]),
    ],
)
def test_features_in_memory_give_what_files_give(features, metadata, from_files, convert):
    fitted = ha.fit(convert(features), metadata, permutations=0)
    assert fitted.clocks["Lung"].version == from_files.clocks["Lung"].version
    scores = ha.score(convert(features), fitted.clocks["Lung"], metadata).sort("slide_id")
    assert scores["slide_id"].to_list() == IDS
    assert scores["gap"].abs().mean() < 3


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: table.set_index("Slide ID"),
        lambda table: table.set_index("Slide ID", drop=False),
        lambda table: table.set_index("Slide ID").rename_axis(None),
        lambda table: table.set_index(["patient", "Slide ID"]).astype({"tissue": "category", "age": "Int64"}),
        lambda table: table.assign(age=[str(table["age"][0]), *table["age"][1:]], notes=[{}, *IDS[1:]]),
    ],
)
def test_metadata_in_memory_gives_what_a_file_gives(features, metadata, from_files, convert):
    assert ha.fit(features, convert(metadata), permutations=0).age_gaps.equals(from_files.age_gaps)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, m: ha.fit(f, m.assign(age=[777, *m["age"][1:]])), "The metadata, row 1, column 'age'"),
        (lambda f, m: ha.fit(f, m.assign(patient="one")), "conflicting age"),
        (lambda f, m: ha.fit(f, m.drop(columns="tissue")), "no column for tissue"),
        (lambda f, m: ha.fit(f, m.head(0)), "no rows"),
        (lambda f, m: ha.fit(pd.concat([f, f]), m), "duplicate slide id"),
        (lambda f, m: ha.fit(f.set_axis(list("aacd"), axis=1), m), "several columns named a"),
        (lambda f, m: ha.fit(f.assign(b=[1, np.nan, *f["b"][2:]]), m), "row 2, column 'b'.*finite"),
        (lambda f, m: ha.fit(anndata.AnnData(f.assign(b=np.inf)), m), "column 'b'.*finite"),
        (lambda f, m: ha.fit(anndata.AnnData(obs=f), m), "no slide features in X"),
        (lambda f, m: ha.fit(f.to_numpy(), m), "DataFrame, not ndarray"),
        (lambda f, m: ha.fit(f, None), "Expected a path"),
        (lambda f, m: ha.fit(f, m, regressor="rigde"), "regressor"),
        (lambda f, m: ha.embed(m), "Expected a path"),
        (lambda f, m: ha.embed("https://me:777@127.0.0.1/a.svs"), "Only a study"),
        (lambda f, m: ha.embed([]), "empty"),
        (lambda f, m: ha.embed(""), "empty"),
        (lambda f, m: ha.embed("a.svs", device="gpu"), "device"),
        (lambda f, m: ha.embed("a.svs", max_tiles=0), "max_tiles"),
        (lambda f, m: ha.score(f, "no.clock"), "no clock file"),
    ],
)
def test_bad_input_is_named_without_its_values(features, metadata, call, message):
    with pytest.raises(ha.HistoError, match=message) as raised:
        call(features, metadata)
    assert "777" not in str(raised.value)


def test_a_written_clock_scores_alike_and_shows_no_donor(features, from_files, tmp_path):
    from_files.write(str(tmp_path))
    path = tmp_path / "clocks" / "lung.clock"
    assert ha.score(features, str(path)).equals(ha.score(features, from_files.clocks["Lung"]))
    assert len(repr(from_files) + repr(ha.load_clock(path))) < 200
    with pytest.raises(ha.HistoError, match="need slides"):
        ha.score(features, path, tolerance=1)


@pytest.mark.parametrize("name", ["tile", "embed", "fit", "score"])
def test_commands_and_functions_have_the_same_defaults(name):
    options = inspect.signature(getattr(standalone, name)).parameters
    for key, parameter in inspect.signature(getattr(ha, name)).parameters.items():
        if (default := parameter.default) is not parameter.empty:
            assert options[{"columns": "column"}.get(key, key)].default == (
                ",".join(map(str, default)) if type(default) is tuple else default
            )


def test_names_load_on_first_use_and_without_a_model_or_dagster():
    script = "import sys, histo_assets as ha; print(*sys.modules); ha.fit; print(*sys.modules)"
    before, after = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert not {"numpy", "polars", "pydantic"} & set(before.split())
    assert not {"torch", "openvino", "dagster", "pandas", "sklearn"} & set(after.split())
    assert all(getattr(ha, name).__name__ == name for name in dir(ha))
    assert not hasattr(ha, "emebd")
