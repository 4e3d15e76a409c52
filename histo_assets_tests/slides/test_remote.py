"""Every request goes to a server of the test's own, on the loopback interface."""

import os
import shutil
import socket
import subprocess
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import polars as pl
import pytest

from histo_assets.defs.running import run_study
from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import add_settings, write_slide_study
from histo_assets.engine.status import failures
from histo_assets.errors import HistoError
from histo_assets.remote import addresses
from histo_assets.remote.addresses import RemoteFile, TransferError
from histo_assets.slides.scratch import Scratch, ScratchSettings
from histo_assets.store.features import read_h5ad
from histo_assets.studies.batches import build_batch
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.conftest import server_program
from histo_assets_tests.defs.serving import free_port, is_listening, wait_for

pytestmark = pytest.mark.slow

QUICK = {"tiling": {"widths": [224]}, "embedding": {"encoders": ["resnet18"], "max_tiles": 4}}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        name = urlsplit(self.path).path.strip("/")
        self.server.downloads[name] += 1
        self.server.observe()
        fault = self.server.faults.get(name) and self.server.faults[name].pop(0)
        if fault == "drop":
            with self.send_head() as file:
                self.wfile.write(file.read(1000))
        elif fault:
            self.send_error(fault)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A finished study of nine slides on disk."""
    plan = plan_demo(tmp_path_factory.mktemp("local") / "study", n_donors=3)
    write_slide_study(plan)
    add_settings(plan.folder, QUICK)
    assert not run_study(plan.folder, "slide_features").failed
    return plan


@pytest.fixture
def server(local, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(addresses, "FIRST_WAIT_S", 0)
    folder = shutil.copytree(local.inputs / "slides", tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.downloads, server.faults, server.observe = Counter(), {}, lambda: None
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def remote_study(local, folder, slides, metadata=None, **scratch):
    create_study(folder, metadata or local.inputs / "metadata.csv", slides)
    add_settings(folder, QUICK | {"scratch": {"folder": "scratch", **scratch}})
    return folder


def features(study):
    found = read_h5ad(study / "artifacts" / "slide_features" / "resnet18.h5ad")
    return dict(zip(found.slide_ids, found.values.tolist(), strict=True))


def bytes_in(folder):
    sizes = subprocess.run(
        ["find", folder, "-type", "f", "-printf", "%s\n"], capture_output=True, check=False
    )
    return sum(map(int, sizes.stdout.split()))


def test_slides_are_fetched_once_within_the_limit_and_give_the_same_features(local, server, tmp_path):
    files = sorted(server.folder.iterdir())
    limit, seen = 3.5 * max(file.stat().st_size for file in files), []
    study = remote_study(local, tmp_path / "s", server.url + "/{slide_id}.svs", max_gb=limit / 1e9)
    server.observe = lambda: seen.append(bytes_in(study / "scratch"))
    server.faults[files[1].name] = [503, "drop"]

    assert not run_study(study, "slide_features").failed
    assert features(study) == features(local.folder)
    assert server.downloads == {file.name: 3 if file is files[1] else 1 for file in files}
    assert limit / 4 < max(seen) <= limit < bytes_in(server.folder)
    assert not list((study / "scratch").iterdir())

    server.downloads.clear()
    assert not run_study(study, "slide_features").built
    shutil.copy(files[0], files[2])
    add_settings(study, {"scratch": {"recheck_days": 0}})
    assert run_study(study, "slide_features").built["features/resnet18"] == 1
    assert server.downloads == {files[2].name: 1}
    assert features(study)[files[2].stem] == features(study)[files[0].stem]


def test_moving_slides_to_a_server_redoes_nothing(local, server, tmp_path):
    study = shutil.copytree(local.folder, tmp_path / "s")
    add_settings(study, {"inputs": {"slides": server.url + "/{slide_id}.svs"}})
    assert not run_study(study, "slide_features").built
    assert not run_study(study, "slide_features").built
    assert set(server.downloads.values()) == {1}


def test_each_fault_is_named_without_the_token_and_stops_only_its_slide(local, server, tmp_path):
    table = pl.read_csv(local.inputs / "metadata.csv").head(4)
    table.with_columns(path=server.url + "/" + pl.col("slide_id") + ".svs?token=s3cret").write_csv(
        tmp_path / "table.csv"
    )
    good, gone, refused, broken = table["slide_id"]
    (server.folder / f"{gone}.svs").unlink()
    server.faults = {f"{refused}.svs": [403], f"{broken}.svs": [500] * (1 + RemoteFile.retries)}
    study = remote_study(local, tmp_path / "s", None, tmp_path / "table.csv")

    # As a backfill runs it.
    workspace = open_workspace(study)
    done = build_batch(workspace, [workspace.steps["slide_mask"]], table["slide_id"].to_list())
    errors = {outcome.key: outcome.stamp.error for (outcome,) in done}
    assert errors == {
        good: None,
        gone: f"missing_file: {server.url}/{gone}.svs does not exist",
        refused: f"{server.url}/{refused}.svs: access was refused. See docs/remote.md for credentials.",
        broken: f"{server.url}/{broken}.svs could not be fetched (HTTP 500).",
    }
    assert [outcome.key for outcome in run_study(study, "slide_tiles").failed] == [gone]
    assert [failure.partition for failure in failures(open_workspace(study))] == [gone]
    assert not any(b"s3cret" in file.read_bytes() for file in (study / ".dagster").rglob("*.db*"))


def test_a_dead_server_stops_the_run_and_an_oversized_slide_is_refused(server, tmp_path):
    scratch = Scratch(ScratchSettings(folder=tmp_path / "scratch", max_gb=1e-5), lambda *_: None)
    file = RemoteFile(f"{server.url}/{next(server.folder.iterdir()).name}")
    with pytest.raises(HistoError, match=r"Raise scratch\.max_gb"), scratch.local(file):
        pass
    assert not server.downloads

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        files = {str(i): RemoteFile(f"http://127.0.0.1:{closed.getsockname()[1]}/{i}") for i in range(5000)}
        with pytest.raises(TransferError, match="10 downloads failed in a row"):
            list(scratch.windows(files))


def test_a_killed_runs_copies_are_removed_but_not_a_living_ones(server, tmp_path):
    (left := tmp_path / "scratch" / "histo-scratch-killed").mkdir(parents=True)
    (left / "in-use").touch()
    first, second = (Scratch(ScratchSettings(folder=left.parent), lambda *_: None) for _ in range(2))
    file = RemoteFile(f"{server.url}/{next(server.folder.iterdir()).name}")
    with first.local(file) as path, second.local(file):
        assert path.exists()
        assert not left.exists()


def test_an_address_that_is_signed_again_is_the_same_file():
    old, new = (RemoteFile(f"https://a.invalid/x?id=1&X-Amz-Date={n}&X-Amz-Signature={n}") for n in (1, 2))
    assert old.identity == new.identity != RemoteFile(old.url.replace("id=1", "id=2")).identity


@pytest.fixture
def s3(tmp_path, monkeypatch):
    from s3fs import S3FileSystem

    port = free_port()
    keys = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up-for-a-test"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), keys.values(), strict=True))
    command = [server_program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", tmp_path / "certs", tmp_path / "minio"]
    minio = subprocess.Popen(
        command, env=os.environ | settings | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    )

    try:
        wait_for(lambda: is_listening(port), "MinIO", seconds=60)
        yield S3FileSystem(skip_instance_cache=True)
    finally:
        minio.kill()
        minio.wait()
        S3FileSystem.clear_instance_cache()


def test_a_folder_on_s3_is_listed_and_its_changes_are_seen(local, s3, tmp_path):
    files = sorted((local.inputs / "slides").iterdir())
    s3.mkdir("bucket")
    for file in files:
        s3.put_file(str(file), f"bucket/scans/a b#/{file.name.lower()}")
    with pytest.raises(HistoError, match="s3://bucket/scan does not exist"):
        remote_study(local, tmp_path / "s", "s3://bucket/scan")
    study = remote_study(local, tmp_path / "s", "s3://bucket/scans")

    assert not run_study(study, "slide_features").failed
    assert features(study) == features(local.folder)
    s3.put_file(str(files[0]), f"bucket/scans/a b#/{files[1].name.lower()}")
    s3.rm_file(f"bucket/scans/a b#/{files[2].name.lower()}")
    assert run_study(study, "slide_features").built["features/resnet18"] == 1
    expected = features(local.folder) | {files[1].stem: features(local.folder)[files[0].stem]}
    del expected[files[2].stem]
    assert features(study) == expected
