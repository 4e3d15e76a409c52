import pytest
from filelock import FileLock

from histo_assets_tests.reliability.tiny import Site, write_site


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, worker_id):
    """The tiny study after one run, made once for all workers. Read only."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "undisturbed"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            write_site(folder).run()
    return Site(folder / "site", folder / "logs")


@pytest.fixture
def finished(undisturbed, tmp_path):
    return undisturbed.copy(tmp_path / "site", tmp_path / "logs")
