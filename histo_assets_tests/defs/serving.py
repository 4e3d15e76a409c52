"""A real Dagster webserver and daemon, and a real browser, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import dagster as dg
from playwright.sync_api import sync_playwright

from histo_assets_tests.conftest import require
from histo_assets_tests.support import HISTO


def wait_for(condition, what, seconds=300, every=1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result


def statuses(instance, asset, keys):
    found = instance.get_status_by_partition(
        dg.AssetKey.from_user_string(asset), keys, dg.DynamicPartitionsDefinition(name="slide")
    )
    return {key: status.name for key, status in found.items() if status}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def stop_with_children(server):
    """Of a process that was started in a session of its own."""
    server.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        server.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def dagster_ui(study):
    port = free_port()

    def is_up():
        assert server.poll() is None, "histo ui stopped"
        return is_listening(port)

    server = subprocess.Popen([HISTO, "ui", study, "--port", str(port)], start_new_session=True)
    try:
        wait_for(is_up, "the webserver")
        yield f"http://127.0.0.1:{port}"
    finally:
        stop_with_children(server)


@contextmanager
def browser_page():
    chromium = shutil.which("chromium")
    require(chromium, "needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1600, "height": 1100})
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith(("http://127.0.0.1", "file:")), lambda route: route.abort())
        yield page
        browser.close()
