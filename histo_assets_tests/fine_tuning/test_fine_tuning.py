import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import timm
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

from histo_assets.demo.study import add_settings
from histo_assets.encoders.tuned_network import TunedEncoder
from histo_assets.errors import HistoError
from histo_assets.fine_tuning.augmentation import augment
from histo_assets.fine_tuning.selection import choose_slides
from histo_assets.fine_tuning.settings import FineTuning
from histo_assets.fine_tuning.tile_set import write_tile_set
from histo_assets.fine_tuning.training import one_cycle
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.support import build_all, histo

pytestmark = pytest.mark.slow

SETTINGS = {
    "base": "convnext_atto.d2_in1k",
    "slides_per_stratum": 1,
    "tiles_per_slide": 3,
    "validation_tiles_per_slide": 2,
    "epochs": 2,
    "batch_size": 9,
    "range_test_steps": 10,
}


def cohort(n_donors, seed):
    rng = np.random.default_rng(seed)
    donors = pl.DataFrame(
        {
            "donor_id": [f"d{i}" for i in range(n_donors)],
            "age": rng.uniform(20, 80, n_donors),
            "sex": rng.choice(["male", "female"], n_donors),
        }
    )
    slides = donors.join(pl.DataFrame({"organ": ["Lung", "Skin", "Testis"]}), how="cross")
    slides = slides.filter((pl.col("organ") != "Testis") | (pl.col("sex") == "male"))
    return slides.with_columns(slide_id=pl.col("donor_id") + pl.col("organ"))


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_strata_are_balanced_and_donors_apart(seed):
    rows = cohort(400, seed)
    chosen = choose_slides(rows, FineTuning(seed=seed))
    sizes = chosen.group_by("split", "organ", "age_bracket", "sex").len()
    assert set(sizes.select("split", "len").rows()) == {("training", 3), ("validation", 1)}
    assert len(sizes) == 5 * 6
    assert set(chosen.filter(split="training")["age_bracket"]) == {"20-29", "40-49", "60-69"}
    assert chosen.group_by("donor_id").agg(pl.col("split").n_unique())["split"].max() == 1
    assert choose_slides(rows.reverse(), FineTuning(seed=seed)).equals(chosen)


def test_a_cohort_that_cannot_be_split_is_refused():
    with pytest.raises(HistoError, match="two organs"):
        choose_slides(cohort(50, 0).filter(organ="Lung"), FineTuning())
    with pytest.raises(HistoError, match="to validate on"):
        choose_slides(cohort(50, 0).with_columns(age=25.0), FineTuning())


def test_glass_is_left_out_of_the_tile_set_and_fat_is_kept(tmp_path):
    tiles = np.full((3, 224, 224, 3), (243, 243, 245), np.uint8)
    tiles[1:, :12] = (225, 170, 200)
    stacks = [("training", "Fat", tiles), ("training", "Lung", tiles[:1]), ("validation", "Fat", tiles)]
    assert write_tile_set(tmp_path / "set.h5", ["Fat", "Lung"], stacks) == {"training": 2, "validation": 2}


def test_the_schedule_is_torchs_one_cycle():
    optimiser = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1, 1000, pct_start=0.25)
    for step in range(1000):
        assert one_cycle((step + 1) / 1000) == pytest.approx(schedule.get_last_lr()[0], abs=0.005)
        optimiser.step()
        schedule.step()


def test_augmentation_keeps_the_picture_and_flips_about_half():
    torch.manual_seed(0)
    tiles = torch.full((200, 32, 32, 3), 60, dtype=torch.uint8)
    tiles[:, :, 16:] = 200
    changed = augment(tiles)
    contrast = changed[:, :, 20:].mean(dim=(1, 2, 3)) - changed[:, :, :12].mean(dim=(1, 2, 3))
    assert contrast.abs().min() > 90
    assert 70 < (contrast < 0).sum() < 130


@pytest.mark.parametrize(
    ("name", "channels"),
    [("alexnet", 256), ("vgg11", 512), ("test_vit", 64), ("swin_tiny_patch4_window7_224", 768)],
)
def test_the_head_pools_over_places_in_any_layout(name, channels):
    with torch.device("meta"):
        model = torchvision.models.alexnet() if name == "alexnet" else timm.create_model(name)
        encoder = TunedEncoder(model, 160 if name == "test_vit" else 224)
    assert encoder.neck[0].num_features == 2 * channels


def test_fine_tuning_learns_survives_a_kill_and_feeds_clocks(small_study, tmp_path):
    add_settings(small_study, {"models": {"fine_tune": SETTINGS}})
    add_settings(small_study, {"embedding": {"encoders": ["fine_tuned", "resnet18"]}})
    build_all(small_study, "fine_tune_tiles")
    killed = shutil.copytree(small_study, tmp_path / "killed")
    script = "import pathlib, sys, histo_assets_tests.support as support;"
    script += "support.build_all(pathlib.Path(sys.argv[1]), 'fine_tuning')"
    with subprocess.Popen([sys.executable, "-c", script, killed], cwd=Path(__file__).parents[2]) as process:
        while process.poll() is None and not list(killed.glob("artifacts/.checkpoints/[!.]*")):
            time.sleep(0.01)
        process.kill()

    build_all(killed, "fine_tuning")
    build_all(small_study, "encoder_leaderboard,age_gaps,results")

    workspace = open_workspace(small_study)
    whole, resumed = (open_workspace(f).stamps("fine_tuned_encoder")[""] for f in (small_study, killed))
    assert (whole.details["was_resumed"], resumed.details["was_resumed"]) == (False, True)
    assert resumed.digest == whole.digest
    # Twelve validation tiles cannot rank it against its frozen start; the full demo's test does that.
    assert workspace.read_table("fine_tuned_encoder")["validation_error"][whole.details["best_epoch"]] <= 0.2
    board = workspace.read_table("encoder_leaderboard")
    tuned_on = workspace.read_table("fine_tune_slides")["donor_id"].n_unique()
    assert dict(board.select("encoder", "n_donors_tuned_on").rows()) == {
        "fine_tuned": tuned_on,
        "resnet18": 0,
    }

    slide, scores = small_study / "inputs/slides/DEMO-001-0126.svs", tmp_path / "scores.csv"
    histo("score", slide, "--clock", small_study / "results/clocks/liver.clock", "--out", scores)
    assert 0 < pl.read_csv(scores)["predicted_age"].item() < 110
