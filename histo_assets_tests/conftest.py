import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from histo_assets.environment import configure_model_hub
from histo_assets_tests.support import histo

configure_model_hub()  # Some tests import timm before any of the package.

pytest_plugins = ["histo_assets_tests.encoders.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def require(condition, reason):
    """Skip where something outside the repository is absent; CI must have it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


HAS_CZI = find_spec("pylibCZIrw") is not None


@pytest.fixture(autouse=True)
def _czi_tests_need_the_reader(request):
    require(HAS_CZI or "czi" not in request.node.nodeid, "needs Zeiss's reader: make czi")


def server_program(name):
    """From the PATH, or from where `.ci/run` installs conda-forge's."""
    folders = [str(Path(__file__).resolve().parents[1] / ".venv-servers" / "bin"), *os.get_exec_path()]
    program = shutil.which(name, path=os.pathsep.join(folders))
    require(program, f"needs {name} on the PATH")
    return program


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), "needs the public test data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives a folder that all workers share. The first to ask for it makes it."""
    base = tmp_path_factory.getbasetemp()

    def shared_folder(name, make):
        folder = (base if worker_id == "master" else base.parent) / name
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                make(folder)
        return folder

    return shared_folder


@pytest.fixture(scope="session")
def finished_demo(made_once):
    """The demo after one run, made once for all workers. Read only: `demo_copy` may be changed."""
    return made_once("demo", lambda folder: histo("demo", folder))


@pytest.fixture
def demo_copy(finished_demo, tmp_path):
    return shutil.copytree(finished_demo, tmp_path / "demo")


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Slow files first, so that no worker starts one while the others finish."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
