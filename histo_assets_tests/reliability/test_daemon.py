"""One start of `histo ui` serves several ends, since it is the costliest thing here."""

import sys
from contextlib import ExitStack, contextmanager

import dagster as dg
import pytest

from histo_assets.demo.study import add_settings
from histo_assets.engine.drafts import claim
from histo_assets.store.digests import digest
from histo_assets_tests.defs.serving import stop_with_children, wait_for
from histo_assets_tests.reliability.markers import leaks
from histo_assets_tests.reliability.offline import empty_network
from histo_assets_tests.reliability.test_changes import LUNG, change_age
from histo_assets_tests.reliability.tiny import (
    LUNG_SLIDE,
    SLIDE_STAGES,
    fresh,
    redone_partitions,
    redraw,
    results,
    slide_path,
    unsettled,
)
from histo_assets_tests.support import HISTO

pytestmark = pytest.mark.slow

_START_SENSOR = """
import json, time, urllib.request as http

def ask(query):
    request = http.Request("http://127.0.0.1:3000/graphql", json.dumps({"query": query}).encode())
    request.add_header("Content-Type", "application/json")
    return json.load(http.urlopen(request))["data"]

for _ in range(300):
    try:
        found = ask("{repositoriesOrError {... on RepositoryConnection {nodes {name location {name}}}}}")
        (own,) = found["repositoriesOrError"]["nodes"]
        break
    except (OSError, ValueError):
        time.sleep(1)
http.urlopen("http://127.0.0.1:3000/").read()
place = f'repositoryName: "{own["name"]}", repositoryLocationName: "{own["location"]["name"]}"'
print(ask('mutation {startSensor(sensorSelector: {%s, sensorName: "process_slides"}) {__typename}}' % place))
"""


@contextmanager
def serving(network, site):
    site.logs.mkdir(exist_ok=True)
    with (site.logs / "ui.log").open("w") as log:
        server = network.start(HISTO, "ui", site.study, stdout=log, stderr=log, start_new_session=True)
    try:
        assert "'Sensor'" in network.run(sys.executable, "-c", _START_SENSOR)
        yield
    finally:
        stop_with_children(server)


def change_the_lungs(study):
    redraw(study, LUNG_SLIDE)
    slide_path(study, "DEMO-003-0226").unlink()
    change_age(study)
    add_settings(study, {"exclude": {"slides": {"DEMO-004-0226": "folded"}}})
    add_settings(study, {"clock": {"tissue_regressors": {"Lung": "ols"}}})


def test_the_daemon_redoes_what_changed_offline_and_beside_a_run(finished, tmp_path):
    study, alone = finished.study, finished.copy(tmp_path / "alone", tmp_path / "other logs")
    change_the_lungs(alone.study)
    alone.run()
    before = fresh(study)
    change_the_lungs(study)

    with (
        empty_network(finished.environment) as network,
        dg.DagsterInstance.from_config(str(study / ".dagster")) as instance,
    ):

        def runs_at_the_gaps():
            started = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
            gaps = dg.AssetKey("age_gaps")
            return [
                r
                for r in started
                if gaps in (r.asset_selection or ()) or r.tags.get("histo/assets") == "age_gaps"
            ]

        network.switch_on_loopback()
        with ExitStack() as held, ExitStack() as starting:
            starting.enter_context(claim(study / "artifacts" / ".drafts", digest(["raw_slides", ""])))
            # The daemon gets this far alone. Then `histo run` joins it, and both are let go at once.
            held.enter_context(claim(study / "artifacts" / ".drafts", digest(["age_gaps", "lung"])))
            with serving(network, finished):
                starting.close()
                (own,) = wait_for(runs_at_the_gaps, "the daemon", seconds=600)
                assert own.tags["dagster/sensor_name"] == "update_results"
                beside = finished.start()
                wait_for(lambda: len(runs_at_the_gaps()) == 2, "`histo run`")
                held.close()
                assert beside.wait().status == 0, beside.output
                wait_for(lambda: instance.get_run_by_id(own.run_id).is_finished, "the daemon's run")
        assert instance.get_run_by_id(own.run_id).is_success
        events = instance.fetch_materializations(dg.AssetKey("age_gaps"), limit=2).records
        assert {event.asset_materialization.metadata["recomputed"].value for event in events} == {True, False}
        assert network.attempts() == 0
        assert "Traceback" not in (finished.logs / "ui.log").read_text()

    assert not unsettled(study)
    assert redone_partitions(before, fresh(study)) == LUNG | {(stage, LUNG_SLIDE) for stage in SLIDE_STAGES}
    assert results(study) == results(alone.study)
    assert list((study / ".dagster").rglob("compute_logs/*.err"))
    assert leaks(finished) == []
