import dagster as dg
import pytest

from histo_assets.defs.running import run_study
from histo_assets_tests.deployments.servers import DEPLOYMENTS, postgres
from histo_assets_tests.support import build_all, feature_study

pytestmark = pytest.mark.slow


def test_a_study_moves_to_postgres_without_recomputing(tmp_path, monkeypatch):
    feature_study(study := tmp_path / "study", n_donors=15)
    build_all(study, "clock")
    monkeypatch.setenv("DAGSTER_PG_PASSWORD", password := "with spaces/and@signs")
    (home := study / ".dagster").mkdir(exist_ok=True)
    with postgres(password) as port:
        settings = (DEPLOYMENTS / "local" / "dagster.postgres.yaml").read_text()
        (home / "dagster.yaml").write_text(settings.replace("5432", str(port)))
        summary = run_study(study, "age_gaps")
        with dg.DagsterInstance.from_config(str(home)) as instance:
            assert len(instance.get_materialized_partitions(dg.AssetKey("clock"))) == 3
            assert not instance.telemetry_enabled
    assert (summary.built, summary.failed) == ({"age_gaps": 3}, [])
    assert not list(home.rglob("*.db"))
