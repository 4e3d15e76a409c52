import shutil
import socket
import sys
from types import SimpleNamespace

import huggingface_hub
import pytest

from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import write_slide_study
from histo_assets_tests.support import build_all


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_):
        pytest.fail("a connection was attempted")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.fixture
def hub(tmp_path, monkeypatch, offline):
    """An empty hub cache. Call it with a repository's name for the folder of its files."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def snapshot(repository):
        root, commit = tmp_path / "hub" / f"models--{repository.replace('/', '--')}", "0" * 40
        for folder in ("refs", f"snapshots/{commit}"):
            (root / folder).mkdir(parents=True)
        (root / "refs" / "main").write_text(commit)
        return root / "snapshots" / commit

    yield snapshot
    shutil.rmtree(tmp_path / "hub", ignore_errors=True)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HISTO_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    from transformers import dynamic_module_utils

    from histo_assets_tests.encoders.stand_ins import conch

    monkeypatch.setitem(sys.modules, "conch", SimpleNamespace(open_clip_custom=conch))
    modules = tmp_path.parent / "modules"
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(modules))
    monkeypatch.syspath_prepend(modules)


@pytest.fixture(scope="session")
def tiled_study(tmp_path_factory):
    """Twelve of the demo's donors, with one view of each tile and ResNet-18's clocks."""
    from histo_assets.demo.study import add_settings

    folder = tmp_path_factory.mktemp("tiled") / "study"
    write_slide_study(plan_demo(folder, n_donors=12))
    add_settings(
        folder, {"tiling": {"widths": [224]}, "embedding": {"max_tiles": 6}, "clock": {"permutations": 0}}
    )
    build_all(folder, "age_gaps")
    return folder


@pytest.fixture
def small_study(tiled_study, tmp_path):
    return shutil.copytree(tiled_study, tmp_path / "study")
