import pytest

from histo_assets_tests.reliability.tiny import Site, write_site


@pytest.fixture(scope="session")
def undisturbed(made_once):
    """The tiny study after one run, made once for all workers. Read only."""
    folder = made_once("undisturbed", lambda folder: write_site(folder).run())
    return Site(folder / "site", folder / "logs")


@pytest.fixture
def finished(undisturbed, tmp_path):
    return undisturbed.copy(tmp_path / "site", tmp_path / "logs")
