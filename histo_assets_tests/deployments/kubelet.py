"""Stands in for a node: runs each pod's command and environment as a local process.

A volume is a local folder, and an argument or variable that starts with its mount path is pointed there.
Images, users, limits and networks are not enforced. The first run's pod is killed as it starts.
"""

import base64
import os
import signal
import subprocess
import threading
from pathlib import PurePath

from histo_assets_tests.support import HISTO

_CORE = "/api/v1/namespaces/histo"


def gpus_of(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))


class Kubelet:
    def __init__(self, api, folder, claims, image):
        self._api, self._session, self._folder = api, api.session(), folder
        self._claims, self._image = claims, image
        self.pods, self.processes = {}, {}
        """By name, for every pod of the image that there has been."""
        self.has_free_gpus, self.run_lost_at_start = True, None
        self._stop, self._error, self._terminated = threading.Event(), None, set()
        self._thread = threading.Thread(target=self._loop)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        for name in self.processes:
            self.kill(name)

    def check(self):
        if self._error:
            raise self._error
        for name, process in list(self.processes.items()):
            is_server = name.startswith("histo-")
            assert not is_server or process.poll() is None, (self._folder / name / "log").read_text()[-3000:]

    def kill(self, name):
        if (process := self.processes.get(name)) and process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def evict(self, name):
        """As pre-emption does: the pod is deleted, and its process is asked to stop."""
        self._call("DELETE", f"/pods/{name}")

    def is_running(self, pod):
        process = self.processes.get(pod["metadata"]["name"])
        return process and process.poll() is None

    def _call(self, method, path, **options):
        response = self._session.request(method, self._api.url + _CORE + path, **options)
        assert response.ok or response.status_code == 404, response.text
        return response.json() if response.ok else None

    def _loop(self):
        try:
            while not self._stop.wait(1):
                for pod in self._call("GET", "/pods")["items"]:
                    if pod["spec"]["containers"][0]["image"] == self._image:
                        self._sync(pod["metadata"]["name"], pod)
        except Exception as error:  # noqa: BLE001 (`check` raises it in the test's thread)
            self._error = error

    def _sync(self, name, pod):
        self.pods[name] = pod
        process, is_deleted = self.processes.get(name), "deletionTimestamp" in pod["metadata"]
        if not process:
            if not is_deleted and (self.has_free_gpus or not gpus_of(pod)):
                binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": "test"}}
                self._call("POST", f"/pods/{name}/binding", json=binding)
                self.processes[name] = self._start(name, pod)
                self._set_phase(name, "Running")
                if name.startswith("dagster-run") and not self.run_lost_at_start:
                    self.run_lost_at_start = pod["metadata"]["labels"]["dagster/run-id"]
                    self.kill(name)
        elif process.poll() is None:
            if is_deleted and name not in self._terminated:
                self._terminated.add(name)
                process.terminate()
        elif pod["status"]["phase"] == "Running":
            self._set_phase(name, "Failed" if process.returncode else "Succeeded")
        elif is_deleted:
            self._call("DELETE", f"/pods/{name}", params={"gracePeriodSeconds": 0})

    def _set_phase(self, name, phase):
        headers = {"Content-Type": "application/merge-patch+json"}
        self._call("PATCH", f"/pods/{name}/status", json={"status": {"phase": phase}}, headers=headers)

    def _start(self, name, pod):
        (container,) = pod["spec"]["containers"]
        (home := self._folder / name).mkdir()
        volumes = {volume["name"]: self._volume(pod, volume, home) for volume in pod["spec"]["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}

        def local(text):
            found = (path for path in mounts if PurePath(text).is_relative_to(path))
            return next((str(mounts[path]) + text.removeprefix(path) for path in found), text)

        variables = {key: local(value) for key, value in self._environment(pod, container).items()}
        path = os.pathsep.join([str(HISTO.parent), *os.get_exec_path()])
        with (home / "log").open("w") as log:
            return subprocess.Popen(
                [local(argument) for argument in container.get("command", []) + container["args"]],
                env=os.environ | {"PATH": path, "HOSTNAME": name, "CUDA_VISIBLE_DEVICES": ""} | variables,
                cwd=home,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def _volume(self, pod, volume, home):
        if claim := volume.get("persistentVolumeClaim"):
            assert self._call("GET", f"/persistentvolumeclaims/{claim['claimName']}")
            return self._claims[claim["claimName"]]
        (folder := home / volume["name"]).mkdir()
        if "configMap" in volume:
            for key, text in self._values("configmaps", volume["configMap"]).items():
                (folder / key).write_text(text)
        if "projected" in volume:
            account = pod["spec"]["serviceAccountName"]
            token = self._call("POST", f"/serviceaccounts/{account}/token", json={"spec": {}})
            self._api.write_kubeconfig(home / "kubeconfig", token["status"]["token"])
        return folder

    def _environment(self, pod, container):
        variables = {}
        for source in container.get("envFrom", []):
            kind, key = ("secrets", "secretRef") if "secretRef" in source else ("configmaps", "configMapRef")
            variables |= self._values(kind, source[key])
        for entry in container["env"]:
            source = entry.get("valueFrom", {})
            if secret := source.get("secretKeyRef"):
                variables[entry["name"]] = self._values("secrets", secret)[secret["key"]]
            elif field := source.get("fieldRef"):
                variables[entry["name"]] = pod["metadata"][field["fieldPath"].removeprefix("metadata.")]
            else:
                variables[entry["name"]] = entry["value"]
        return variables

    def _values(self, kind, reference):
        found = self._call("GET", f"/{kind}/{reference['name']}")
        assert found or reference.get("optional"), f"a pod needs {kind}/{reference['name']}"
        values = found["data"] if found else {}
        return {k: base64.b64decode(v).decode() for k, v in values.items()} if kind == "secrets" else values
