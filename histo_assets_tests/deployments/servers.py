"""Real Postgres, etcd, kube-apiserver and kube-controller-manager, on loopback."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from histo_assets_tests.conftest import require, server_program
from histo_assets_tests.defs.serving import free_port, is_listening, wait_for

DEPLOYMENTS = Path(__file__).resolve().parents[2] / "deployments"


@contextmanager
def _running(command, log, port=None, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)

    def is_up():
        assert process.poll() is None, log.read_text()[-2000:]
        return port is None or is_listening(port)

    try:
        wait_for(is_up, command[0], every=0.2)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def postgres(password):
    """Yields the port of a server that has the user and the database `dagster`."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, debian), *os.get_exec_path()]))
    require(initdb, "needs Postgres")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None
    # Postgres will not run as root, and pytest's own folder is private.
    with TemporaryDirectory() as name:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), *arguments]
            variables = os.environ | {"PGDATA": f"{name}/data", "PGPASSWORD": password}
            result = subprocess.run(command, user=user, cwd=name, env=variables, capture_output=True)
            assert result.returncode == 0, result.stderr

        Path(name, "password").write_text(password)
        if user:
            shutil.chown(name, user)
        run(
            "initdb", "--username=dagster", "--auth=scram-sha-256", "--pwfile=password", "--no-sync", "-Eutf8"
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            run("createdb", "--host=127.0.0.1", f"--port={port}", "--username=dagster", "dagster")
            yield port
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@dataclass
class ApiServer:
    url: str
    folder: Path
    admin_token: str

    @property
    def authority(self):
        return str(self.folder / "apiserver.crt")

    def session(self, token=None):
        session = requests.Session()
        session.trust_env, session.verify = False, self.authority
        session.headers["Authorization"] = f"Bearer {token or self.admin_token}"
        return session

    def write_kubeconfig(self, path, token):
        cluster = {"server": self.url, "certificate-authority": self.authority}
        context = {"cluster": "test", "user": "test", "namespace": "histo"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))

    def kubectl(self, *arguments, stdin=None, check=True):
        """As the cluster's administrator."""
        own = [f"--kubeconfig={self.folder}/admin", f"--cache-dir={self.folder}/kubectl"]
        command = [server_program("kubectl"), *own, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stderr
        return result


@contextmanager
def control_plane(folder):
    etcd_port, port, peer = free_port(), free_port(), f"http://127.0.0.1:{free_port()}"
    store, key = f"http://127.0.0.1:{etcd_port}", folder / "accounts.key"
    api = ApiServer(f"https://127.0.0.1:{port}", folder, secrets.token_hex())
    (folder / "tokens.csv").write_text(f"{api.admin_token},admin,admin,system:masters\n")
    api.write_kubeconfig(folder / "admin", api.admin_token)
    subprocess.run(
        [server_program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True
    )

    with ExitStack() as stack:

        def start(program, port, flags):
            command = [server_program(program), *(f"--{name}={value}" for name, value in flags.items())]
            stack.enter_context(_running(command, folder / f"{program}.log", port))

        start(
            "etcd",
            etcd_port,
            {
                "data-dir": folder / "etcd",
                "listen-client-urls": store,
                "advertise-client-urls": store,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
            },
        )
        start(
            "kube-apiserver",
            port,
            {
                "etcd-servers": store,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "cert-dir": folder,
                "token-auth-file": folder / "tokens.csv",
                "anonymous-auth": "false",
                "authorization-mode": "RBAC",
                "service-account-issuer": api.url,
                "service-account-key-file": key,
                "service-account-signing-key-file": key,
                "service-cluster-ip-range": "10.96.0.0/24",
                "watch-cache": "false",
            },
        )
        wait_for(lambda: api.kubectl("get", "--raw=/readyz", check=False).returncode == 0, "the API server")
        start(
            "kube-controller-manager",
            None,
            {
                "kubeconfig": folder / "admin",
                "secure-port": 0,
                "leader-elect": "false",
                "controllers": "deployment,replicaset,statefulset,job,garbagecollector,serviceaccount",
            },
        )
        yield api
