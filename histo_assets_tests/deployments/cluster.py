"""The shipped manifests, running: an overlay moves them to loopback and changes nothing else but delays."""

import os
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import dagster as dg
import requests
import yaml
from huggingface_hub.constants import HF_HOME

from histo_assets.environment import cache_folder
from histo_assets_tests.conftest import server_program
from histo_assets_tests.defs.serving import free_port, is_listening, wait_for
from histo_assets_tests.deployments.kubelet import Kubelet
from histo_assets_tests.deployments.servers import DEPLOYMENTS, postgres

MANIFESTS = DEPLOYMENTS / "kubernetes"
IMAGE = "registry.example/histo-assets:cuda"


def kustomize(folder):
    command = [server_program("kustomize"), "build", folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def apply(api, manifests, *options):
    """Pod Security reports a workload's faults as warnings."""
    return api.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f-", *options, stdin=manifests)


def _write_overlay(folder, database, code, ui):
    settings = yaml.safe_load((MANIFESTS / "dagster.yaml").read_text())
    settings["run_launcher"]["config"] |= {"load_incluster_config": False, "kubeconfig_file": "kubeconfig"}
    settings["run_monitoring"]["poll_interval_seconds"] = 5
    settings["concurrency"]["pools"]["default_limit"] = 1
    (folder / "dagster.yaml").write_text(yaml.safe_dump(settings))

    def last_arguments(name, *values):
        path = "/spec/template/spec/containers/0/args/-"
        patch = [{"op": "add", "path": path, "value": str(value)} for value in values]
        return {"target": {"kind": "Deployment", "name": name}, "patch": yaml.safe_dump(patch)}

    addresses = [f"HISTO_DB_PORT={database}", f"HISTO_CODE_PORT={code}"]
    addresses += ["HISTO_DB_HOST=127.0.0.1", "HISTO_CODE_HOST=127.0.0.1"]
    name, tag = IMAGE.split(":")
    overlay = {
        "resources": [os.path.relpath(MANIFESTS, folder)],
        "namespace": "histo",
        "images": [{"name": "histo-assets", "newName": name, "newTag": tag}],
        "configMapGenerator": [
            {"name": "histo-instance", "behavior": "merge", "files": ["dagster.yaml"]},
            {"name": "histo-environment", "behavior": "merge", "literals": addresses},
        ],
        "patches": [
            last_arguments("histo-code", "--host", "127.0.0.1", "--port", code),
            last_arguments("histo-webserver", "--port", ui),
        ],
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))


@dataclass
class Cluster:
    node: Kubelet
    instance: dg.DagsterInstance
    ui_port: int

    def wait_for(self, condition, what, **options):
        return wait_for(lambda: self.node.check() or condition(), what, **{"seconds": 900} | options)

    def ask(self, query, **variables):
        """As the UI does."""
        url = f"http://127.0.0.1:{self.ui_port}/graphql"
        answer = requests.post(url, json={"query": query, "variables": variables}, timeout=300).json()
        assert "errors" not in answer, answer
        (result,) = answer["data"].values()
        return result

    def launch(self, job, assets=None, partition=None):
        """With `__ASSET_JOB`, as the asset graph's Materialize button does."""
        selector = {"repositoryLocationName": "histo_assets", "repositoryName": "__repository__"}
        tags = [{"key": "dagster/partition", "value": partition}] if partition else []
        answer = self.ask(
            """mutation($p: ExecutionParams!) {launchRun(executionParams: $p) {
                __typename ... on LaunchRunSuccess {run {id}}}}""",
            p={
                "selector": selector | {"jobName": job, "assetSelection": assets},
                "executionMetadata": {"tags": tags},
            },
        )
        return answer["run"]["id"]

    def pods_of(self, run_id):
        """By step, with None for the run's own pod."""
        labelled = ((pod["metadata"]["labels"], pod) for pod in list(self.node.pods.values()))
        return {own.get("dagster/op"): pod for own, pod in labelled if own.get("dagster/run-id") == run_id}


@contextmanager
def deployed(api, folder, data):
    """`data` is the study volume, which holds the folder `study`."""
    overlay, pods, cache = (folder / name for name in ("overlay", "pods", "cache"))
    for own in (overlay, pods, cache):
        own.mkdir()
    # The user's own caches, so that the model is not downloaded and converted again.
    for name, target in {"histo": cache_folder(), "huggingface": HF_HOME}.items():
        os.makedirs(target, exist_ok=True)  # noqa: PTH103
        (cache / name).symlink_to(target)
    password, code, ui = secrets.token_hex(), free_port(), free_port()
    with postgres(password) as database:
        url = f"postgresql+psycopg2://dagster:{password}@127.0.0.1:{database}/dagster"
        reader = {"storage": {"postgres": {"postgres_url": url}}, "telemetry": {"enabled": False}}
        (folder / "dagster.yaml").write_text(yaml.safe_dump(reader))
        _write_overlay(overlay, database, code, ui)
        apply(api, kustomize(overlay))
        secret = f"--from-literal=postgresql-password={password}"
        api.kubectl("create", "secret", "generic", "histo-postgres", secret)
        with (
            dg.DagsterInstance.from_config(str(folder)) as instance,
            Kubelet(api, pods, {"histo-data": data, "histo-cache": cache}, IMAGE) as node,
        ):
            cluster = Cluster(node, instance, ui)
            cluster.wait_for(lambda: is_listening(ui), "the webserver")
            cluster.wait_for(lambda: cluster.ask("{assetNodes {id}}"), "the code location", every=3)
            yield cluster
