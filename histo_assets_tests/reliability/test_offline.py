import shutil
import sys

import pytest

from histo_assets_tests.reliability.offline import empty_network
from histo_assets_tests.reliability.tiny import FEATURES, LUNG_SLIDE, redraw, results, slide_path
from histo_assets_tests.support import HISTO

pytestmark = pytest.mark.slow


def test_runs_and_scores_with_cached_weights_attempt_no_connection(undisturbed, finished):
    study = finished.study
    shutil.rmtree(finished.folder / "cache")
    with empty_network(finished.environment) as network:
        (study / "artifacts" / FEATURES / f"{LUNG_SLIDE}.h5").unlink()
        assert FEATURES in network.run(HISTO, "run", study, "--select", FEATURES)
        assert list(finished.folder.glob("cache/cpu-models/*/card.json"))
        assert results(study) == results(undisturbed.study)
        assert network.attempts() == 0, "while converting the model"

        redraw(study, LUNG_SLIDE)
        assert "warehouse" in network.run(HISTO, "run", study)
        assert network.attempts() == 0, "with the model converted"

        clock, slide = study / "results" / "clocks" / "lung.clock", slide_path(study, LUNG_SLIDE)
        network.run(HISTO, "score", slide, "--clock", clock, "--out", finished.folder / "ages.csv")
        assert network.attempts() == 0, "while scoring"


def test_an_attempt_is_counted_even_if_its_error_is_swallowed():
    with empty_network({}) as network:
        # Loopback is off, so even the namespace's own address has no route.
        network.run(sys.executable, "-c", "import socket; socket.socket().connect_ex(('127.0.0.1', 9))")
        assert network.attempts() == 1
        network.switch_on_loopback()
        network.run(
            sys.executable,
            "-c",
            "import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b'', ('127.0.0.1', 9))",
        )
        assert network.attempts() == 2
