import json
import os
import socket
import time

import dagster as dg
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.defs.resources import StudyResource
from histo_assets.defs.running import run_study
from histo_assets.demo.study import add_settings
from histo_assets.studies.creation import create_study
from histo_assets_tests.support import feature_study, histo

pytestmark = pytest.mark.slow


def slide_study(folder):
    (folder / "slides").mkdir()
    (folder / "slides.csv").write_text("slide_id,donor_id,tissue,age\na,1,Lung,50\n")
    create_study(folder, folder / "slides.csv", folder / "slides")
    return folder


def tick(defs, name, instance, study, cursor=None):
    with dg.build_sensor_context(
        instance, cursor, definitions=defs, resources={"study": StudyResource(folder=str(study))}
    ) as context:
        return defs.resolve_sensor_def(name).evaluate_tick(context)


def test_the_asset_graph(tmp_path):
    add_settings(slide_study(tmp_path), {"embedding": {"encoders": ["convnext_base", "resnet18.a1_in1k"]}})
    defs = build_definitions(tmp_path)
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    nodes = {node.key.to_user_string(): node for node in graph.asset_nodes}

    def parents(name):
        return {key.to_user_string() for key in nodes[name].parent_keys}

    assert parents("features/resnet18_a1_in1k") == parents("features/convnext_base") == {"slide_tiles"}
    assert parents("clock") == {"slide_features/convnext_base"}
    assert parents("donors") == {"stg_slides", "stg_dbgap_donors", "stg_open_phenotypes"}
    assert {key.name for key in nodes["slides"].check_keys} == {
        "unique_slide_id",
        "donor_id_in_donors",
        "up_to_date",
    }
    assert [nodes[name].partitions_def.name for name in ("slide_mask", "age_gaps")] == ["slide", "tissue"]
    stages = ("slide_mask", "slide_tiles", "features/convnext_base")
    assert len({nodes[name].backfill_policy.max_partitions_per_run for name in stages}) == 3
    assert all(node.description and node.code_version for node in nodes.values())


def test_the_sensor_registers_new_slides_and_forgets_removed_ones(tmp_path):
    defs = build_definitions(slide_study(tmp_path))
    for name in ("a.svs", "no row.ndpi", "notes.txt"):
        (tmp_path / "slides" / name).touch()
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("slide", ["gone"])
        added, deleted = tick(defs, "register_slides", instance, tmp_path).dynamic_partitions_requests
    assert [key[:6] for key in added.partition_keys] == ["a", "no-row"]
    assert deleted.partition_keys == ["gone"]


def test_the_sensor_asks_for_stale_work_only_and_never_loops(tmp_path):
    feature_study(study := tmp_path / "study", n_donors=15)
    assert not run_study(study).failed
    defs = build_definitions(study)
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance:
        assert not tick(defs, "update_results", instance, study).run_requests
        (study / "artifacts" / "clock" / "lung.clock").unlink()
        result = tick(defs, "update_results", instance, study)
        (request,) = result.run_requests
        assert request.asset_selection == [dg.AssetKey("clock")]
        assert {value for name, value in request.tags.items() if "range" in name} == {"lung"}
        assert "died" in tick(defs, "update_results", instance, study, result.cursor).skip_message
        later = json.dumps(json.loads(result.cursor) | {"asked_at": time.time() - 61})
        assert tick(defs, "update_results", instance, study, later).run_requests


def test_sensors_never_read_a_slide(tmp_path):
    defs = build_definitions(slide_study(tmp_path))
    # Reading it would never end.
    os.mkfifo(tmp_path / "slides" / "a.svs")
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("slide", ["a"])
        (request,) = tick(defs, "process_slides", instance, tmp_path).run_requests
    assert request.asset_selection == [dg.AssetKey("slide_mask")]


def test_a_stale_result_is_flagged_in_dagster_and_by_histo_sql(tmp_path):
    feature_study(study := tmp_path / "study", n_donors=15)
    run_study(study)
    # SQLite keeps the time of a check in whole seconds.
    time.sleep(1)
    defs = build_definitions(study)
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance:

        def flags():
            events = tick(defs, "flag_stale", instance, study).asset_events
            for event in events:
                instance.report_runless_asset_event(event)
            return {event.asset_key.to_user_string(): event.passed for event in events}

        assert set(flags().values()) == {True}
        assert flags() == {}
        assert histo("sql", study, "FROM tissues").stderr == ""

        add_settings(study, {"clock": {"alpha": 2.0}})
        stale = flags()
        assert {"clock", "age_gaps", "results", "warehouse"} <= stale.keys()
        assert "cohort" not in stale
        assert not any(stale.values())
        assert "out of date" in histo("sql", study, "FROM tissues").stderr
        checks = dg.AssetSelection.checks_for_assets("clock", "tissues")
        alone = dg.materialize(defs.assets, selection=checks, instance=instance, resources=defs.resources)
        found = {(e.asset_key.path[0], e.check_name): e.passed for e in alone.get_asset_check_evaluations()}
        assert found == {
            ("clock", "up_to_date"): False,
            ("tissues", "up_to_date"): True,
            ("tissues", "unique_tissue"): True,
        }

        run_study(study)
        assert flags() == dict.fromkeys(stale, True)
        dg.materialize(defs.assets, selection="tissues", instance=instance, resources=defs.resources)
        assert flags() == {"tissues": True}


def test_an_asset_that_is_switched_off_says_what_would_switch_it_on(tmp_path):
    add_settings(study := feature_study(tmp_path / "study", 12).folder, {"validation": {"transfer": True}})
    defs = build_definitions(study)
    add_settings(study, {"validation": {"transfer": False}})
    advice = "clock_transfer is switched off. In [validation], set transfer."
    run = dg.materialize(
        defs.assets, selection="clock_transfer", resources=defs.resources, raise_on_error=False
    )
    assert advice in run.get_step_failure_events()[0].step_failure_data.error.message
    assert advice in histo("run", study, "--select", "clock_transfer", check=False).stderr


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = histo("ui", slide_study(tmp_path), "--port", taken.getsockname()[1], check=False)
    assert (result.returncode, "Address already in use" in result.stderr) == (1, True)
