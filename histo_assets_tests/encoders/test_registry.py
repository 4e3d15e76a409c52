import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from histo_assets.demo.study import add_settings
from histo_assets.encoders import weights
from histo_assets.encoders.catalogue import BUILT_IN
from histo_assets.encoders.loaders import conch_package
from histo_assets.encoders.loading import load_model
from histo_assets.encoders.registry import resolve, trusted
from histo_assets.errors import HistoError
from histo_assets.store.features import read_h5ad
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.encoders import seeded
from histo_assets_tests.support import build_all, histo

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.usefixtures("own_cache")


def declare(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "encoder.toml").write_text(text)
    return folder


def test_a_local_encoder_is_found_again_by_its_name_until_it_changes(tmp_path):
    folder = declare(tmp_path / "mine", 'base = "uni"\nfolder = "."')
    (folder / "pytorch_model.bin").write_bytes(b"one")
    spec = resolve(str(folder))
    assert resolve(spec.name) == spec
    assert str(tmp_path) not in spec.model_dump_json()

    moved = shutil.move(folder, tmp_path / "moved" / "mine")
    with pytest.raises(HistoError, match=r"no longer at .* `histo models PATH`"):
        resolve(spec.name)
    assert spec.name in histo("models", moved).stdout
    assert resolve(spec.name).model_dump() == spec.model_dump()

    (moved / "pytorch_model.bin").write_bytes(b"other")
    assert resolve(str(moved)).model_dump() != spec.model_dump()
    with pytest.raises(HistoError, match="no longer at"):
        resolve(spec.name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('loader = "transformers"\nsource = "a/b"', "needs input_px, mean and std"),
        ('base = "unj"', "base must be one of"),
        ('base = "hibou-b"\nis_trusted = true', "cannot trust itself"),
        ('base = "uni"\nfolder = "absent"', "there is no folder"),
        ('base = "uni"\npoling = "cls"', "poling"),
        ('base = "plip"\npooling = "cls"', "only the pooling"),
        ("base = ", "encoder.toml"),
    ],
)
def test_a_faulty_declaration_names_its_fault(tmp_path, text, cause):
    with pytest.raises(HistoError, match=cause):
        resolve(str(declare(tmp_path / "mine", text)))


def test_a_misspelt_name_gets_a_suggestion(offline):
    with pytest.raises(HistoError, match="Did you mean virchow"):
        load_model(resolve("virchov"))


def test_a_gated_model_says_how_to_get_access(monkeypatch):
    def refuse(*_, **__):
        raise OSError("401 Client Error")

    monkeypatch.setattr(weights, "snapshot_download", refuse)
    with pytest.raises(HistoError, match=r"https://huggingface.co/MahmoodLab/UNI, then run `hf auth login`"):
        load_model(resolve("uni"))


@pytest.mark.parametrize("name", ["hibou-b", "ctranspath", "conch-v1.5"])
def test_remote_code_is_refused_before_any_download(name, hub):
    with pytest.raises(HistoError, match="trust_remote_code"):
        load_model(resolve(name))


def test_undeclared_remote_code_is_refused_too(hub):
    config = {"model_type": "vit", "auto_map": {"AutoModel": "own.Model"}}
    folder = hub("owkin/phikon")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").touch()
    with pytest.raises(HistoError, match="trust_remote_code"):
        load_model(resolve("phikon"))


def test_trust_outside_studies_is_for_one_model_and_does_not_reach_a_study(small_study):
    histo("models", "hibou-b", "--trust")
    assert resolve("hibou-b").is_trusted
    assert not resolve("hibou-l").is_trusted
    add_settings(small_study, {"embedding": {"encoders": ["hibou-b"]}})
    with pytest.raises(AssertionError, match="trust_remote_code"):
        build_all(small_study, "features")


@pytest.mark.parametrize("name", ["phikon", "h0-mini"])
def test_incomplete_weights_are_not_filled_in_at_random(name, hub):
    spec = BUILT_IN[name]
    seeded.save_seeded(spec, folder := hub(spec.source))
    stored = load_file(folder / "model.safetensors")
    kept = {key: values.clone() for key, values in stored.items() if "cls_token" not in key}
    (folder / "model.safetensors").unlink()
    save_file(kept, folder / "model.safetensors")
    with pytest.raises(HistoError, match="cls_token"):
        load_model(spec)


def test_missing_extras_name_their_install_commands(monkeypatch):
    for module in ("transformers", "conch"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HistoError, match=r"pip install '.\[transformers\]'"):
        load_model(trusted(resolve("phikon")))
    with pytest.raises(HistoError, match=r"pip install git\+"):
        conch_package()


def test_declaring_every_step_imports_no_model_library(small_study):
    models = {"fine_tune": {}, "graph": {}, "text": {}}
    add_settings(small_study, {"models": models, "embedding": {"encoders": ["virchow", "prism"]}})
    script = (
        "import pathlib, sys; from histo_assets.studies.registry import open_workspace;"
        "steps = open_workspace(pathlib.Path(sys.argv[1])).steps;"
        "print('text_agreement' in steps, {'torch', 'timm', 'transformers', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, small_study], text=True) == "True set()\n"


def test_the_list_says_which_had_real_weights():
    lines = {line.split()[0]: line for line in histo("models").stdout.splitlines() if line.strip()}
    real = {name for name in BUILT_IN if "real weights" in lines[name]}
    assert real == {"resnet18", "resnet50", "convnext_tiny", "convnext_base"}


def test_a_slide_encoder_feeds_the_leaderboard(small_study, stand_ins):
    folder = declare(small_study / "mixer", 'base = "prism"\nfolder = "."\ntile_encoder = "resnet18"')
    seeded.save_slide_model("prism", folder, n_inputs=512)
    add_settings(small_study, {"embedding": {"encoders": ["mixer"], "trust_remote_code": ["mixer"]}})
    with pytest.raises(HistoError, match='Add "resnet18" to encoders'):
        open_workspace(small_study)
    with pytest.raises(HistoError, match="runs only in a study"):
        resolve("prism")

    add_settings(small_study, {"embedding": {"encoders": ["resnet18", "mixer"]}})
    built = build_all(small_study, "encoder_leaderboard")

    assert "features/resnet18" not in {name for name, _ in built}
    features = read_h5ad(small_study / "artifacts/slide_features/mixer.h5ad")
    assert features.values.shape == (36, 1280) == (36, len(features.names))
    assert set(open_workspace(small_study).read_table("encoder_leaderboard")["encoder"]) == {
        "resnet18",
        "mixer",
    }
