import subprocess
import sys

import pytest

from histo_assets.cluster_settings import KubernetesSettings
from histo_assets.defs.factory import build_definitions
from histo_assets.defs.instance import dagster_home
from histo_assets.demo.study import add_settings
from histo_assets.environment import child_environment
from histo_assets.errors import HistoError
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.test_definitions import slide_study

pytestmark = pytest.mark.slow


def pods_by_asset(study):
    return {
        key.to_user_string(): (asset.op.tags["dagster-k8s/config"], asset.op.pool)
        for asset in build_definitions(study).assets
        for key in asset.keys
        if "dagster-k8s/config" in asset.op.tags
    }


def test_features_text_fine_tuning_and_graphs_get_gpus_from_the_pool(tmp_path):
    add_settings(slide_study(tmp_path), {"models": {"fine_tune": {}, "graph": {}, "text": {}}})
    pods = pods_by_asset(tmp_path)
    wanted = {"features", "text_terms", "text_features", "fine_tuned_encoder", "graph_network"}
    assert {name.split("/")[0] for name in pods} == wanted
    assert all('"nvidia.com/gpu": "1"' in pod and pool == "model" for pod, pool in pods.values())


def test_a_cluster_without_gpus_is_asked_for_none(tmp_path):
    add_settings(slide_study(tmp_path), {"kubernetes": {"gpus": 0}})
    ((pod, _),) = pods_by_asset(tmp_path).values()
    assert "nvidia" not in pod


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"memory": "16"}, "16Gi"),
        ({"shared_memory": "64m"}, "16Gi"),
        ({"gpu_resource": "memory"}, "gpu_resource"),
        ({"tolerations": [{"value": "true"}]}, "needs a key"),
        ({"tolerations": [{"key": "spot", "operator": "Exists", "value": "true"}]}, "no value"),
    ],
)
def test_settings_that_kubernetes_would_refuse_or_misread(values, complaint):
    with pytest.raises(HistoError, match=complaint):
        KubernetesSettings.checked(values)


def test_a_plain_install_runs_a_job_without_either_extra(tmp_path):
    script = """
import runpy, sys
sys.modules.update(dagster_k8s=None, dagster_postgres=None, kubernetes=None)
runpy.run_module("dagster", run_name="__main__")
"""
    job = ["job", "execute", "--module-name", "histo_assets.definitions", "--job", "check_tables"]
    variables = child_environment(
        HISTO_STUDY=str(slide_study(tmp_path)), DAGSTER_HOME=str(dagster_home(tmp_path))
    )
    subprocess.run([sys.executable, "-c", script, *job], env=variables, check=True)
    assert open_workspace(tmp_path).stamps("tissues")
