import pytest

from histo_assets_tests.deployments.servers import control_plane


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as server:
        yield server
