"""Two runs at once, and readers beside a run."""

from contextlib import ExitStack
from functools import partial

import anndata
import duckdb
import h5py
import pytest

from histo_assets_tests.defs.serving import wait_for
from histo_assets_tests.reliability.forked import Point, pause
from histo_assets_tests.reliability.tiny import FEATURES, LUNG_SLIDE, redraw, results, unsettled

pytestmark = pytest.mark.slow


def test_two_runs_from_the_first_start_do_the_work_once(undisturbed, tmp_path):
    site = undisturbed.copy_inputs(tmp_path / "site", tmp_path / "logs", warm=True)
    point, action = Point(f"build {FEATURES}", 1, skip=5), partial(pause, tmp_path / "go")
    runs = [site.start(point, action) for _ in range(2)]
    try:
        wait_for(lambda: any("Waiting for another" in run.output or run.status for run in runs), "a run")
    finally:
        (tmp_path / "go").touch()
    assert [run.wait().status for run in runs] == [0, 0], [run.output for run in runs]
    assert sorted("Nothing was recomputed" in run.output for run in runs) == [False, True]
    assert results(site.study) == results(undisturbed.study)


@pytest.mark.parametrize("read_only", [True, False])
def test_open_files_block_no_run(finished, read_only):
    study, mode = finished.study, "r" if read_only else "r+"
    old = results(study)
    with ExitStack() as notebook:
        database = notebook.enter_context(duckdb.connect(study / "warehouse.duckdb", read_only=read_only))
        if not read_only:
            database.sql("CREATE TABLE mine AS SELECT 1; DELETE FROM age_gaps")
        matrix = anndata.read_h5ad(next(study.glob("artifacts/slide_features/*.h5ad")), backed=mode)
        notebook.callback(matrix.file.close)
        for path in study.glob("artifacts/**/*.h5"):
            notebook.enter_context(h5py.File(path, mode))
        redraw(study, LUNG_SLIDE)
        # The other slides' tiles are read again too.
        (study / "artifacts" / FEATURES / "DEMO-001-0126.h5").unlink()
        finished.run()
        counted = finished.start(command=["sql", "SELECT count(*) FROM age_gaps", "--csv"]).wait()
        assert counted.output.split()[-1] == str(len(old["age_gaps"])), counted.output
        assert matrix.X[:].shape == matrix.shape
        notebook.enter_context(h5py.File(next(study.glob("artifacts/slide_features/*.h5ad")), mode))
        (study / "artifacts" / "clock" / "liver.clock").unlink()
        finished.run()
    assert not unsettled(study)
    new = results(study)
    assert new.keys() - old.keys() == (set() if read_only else {"mine"})
    assert len(new["age_gaps"]) == len(old["age_gaps"])
    assert new["age_gaps"] != old["age_gaps"]
