"""A study in the hands of a seeded, careless user, beside a twin that gets the same edits and no mishap."""

import os
import random
import shutil

import dagster as dg
import polars as pl
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.demo.study import add_settings
from histo_assets_tests.reliability import markers
from histo_assets_tests.reliability.tiny import redraw, results, slide_path
from histo_assets_tests.support import contents

pytestmark = pytest.mark.slow

N_STEPS, SEED = 24, int(os.environ.get("HISTO_TEST_SEED", "0"))
SELECTIONS = ["[r]esults", "warehouse", "clock", "age_gaps", "slide_tiles", "staging", "clock,[r]esults"]
USERS_FILES = [
    "notes.txt",
    "results/notes.txt",
    "results/clocks/theirs.clock",
    "outdated/results/metrics.csv",
]
OURS = [
    "results/metrics.csv",
    "results/age_gaps.csv",
    "results/clocks/liver.clock",
    "results/clocks/lung.clock",
]


def published(study):
    found = results(study)
    return {name: found.get(name) for name in OURS}, found


class User:
    def __init__(self, site, twin, seed):
        self.site, self.twin, self.study, self.rng = site, twin, site.study, random.Random(seed)
        self.lungs = self.rng.sample(sorted(p.stem for p in self.study.glob("inputs/slides/*-0226.svs")), 3)
        self.away, self._expected = None, None

    def expected(self):
        """The results that follow from the edits so far, made from nothing but the slides' features."""
        if self._expected is None:
            for name in ("results", ".written", "artifacts/clock", "artifacts/age_gaps"):
                shutil.rmtree(self.twin.study / name, ignore_errors=True)
            (self.twin.study / "warehouse.duckdb").unlink()
            self.twin.run()
            self._expected = published(self.twin.study)
        return self._expected

    def edit(self):
        self.mend()
        number, slide = self.rng.randint(21, 69), self.lungs[-1]
        edits = [
            lambda study: add_settings(study, {"clock": {"seed": number}}),
            lambda study: add_settings(study, {"clock": {"permutations": number}}),
            lambda study: markers.write_dbgap(
                study, markers.with_cell(markers.read_dbgap(study), "DEMO-004", "AGE", str(number))
            ),
            lambda study: redraw(study, slide),
        ]
        removals = [
            lambda study: slide_path(study, slide).unlink(),
            lambda study: add_settings(study, {"exclude": {"slides": {slide: "folded"}}}),
        ]
        edit = self.rng.choice(edits + removals * (len(self.lungs) > 1))
        if edit in removals:
            self.lungs.pop()
        for study in (self.study, self.twin.study):
            edit(study)
        self._expected = None

    def lose(self):
        self.mend()
        path = self.study / self.rng.choice(
            ["inputs/slides", "inputs/slides", "inputs/metadata.csv", "inputs"]
        )
        self.away = path, path.rename(self.study / "away")
        if not path.suffix and self.rng.random() < 0.5:
            path.mkdir()

    def mend(self):
        if self.away:
            self.away[1].replace(self.away[0])
            self.away = None

    def delete_artifacts(self):
        name = self.rng.choice(["clock", "age_gaps", "slide_features", "features", ""])
        shutil.rmtree(self.study / "artifacts" / name, ignore_errors=True)

    def add_file(self):
        (path := self.study / self.rng.choice(USERS_FILES)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(self.rng.random()))

    def run_all(self):
        run = self.site.start(command=self.away and ["run"]).wait()
        assert run.status == bool(self.away), run.output
        assert self.away or published(self.study)[0] == self.expected()[0]

    def run_selection(self):
        self.site.start(command=["run", "--select", self.rng.choice(SELECTIONS)]).wait()

    def materialise_alone(self):
        if not self.away:
            defs, name = build_definitions(self.study), self.rng.choice(["results", "warehouse"])
            dg.materialize(defs.assets, selection=name, resources=defs.resources, raise_on_error=False)


def users_files(study):
    folders = ("inputs/", "away")
    return {
        name: content
        for name, content in contents(study).items()
        if name.startswith(folders) or name in (*USERS_FILES, "study.toml")
    }


def test_no_users_file_changes_and_results_are_the_last_set_or_the_new_one(finished, tmp_path):
    user = User(finished, finished.copy(tmp_path / "twin", tmp_path / "twin logs"), SEED)
    study, history = finished.study, []
    changes = [user.edit, user.edit, user.lose, user.mend, user.delete_artifacts, user.add_file]
    runs = [user.run_all, user.run_selection, user.run_selection, user.materialise_alone]
    sets = [published(study)[0]]
    for step in [
        *(user.rng.choice(runs if n % 2 else changes) for n in range(N_STEPS)),
        user.mend,
        user.run_all,
    ]:
        history.append(step.__name__)
        before, (last_set, last) = users_files(study), published(study)
        step()
        assert step in changes or users_files(study) == before, history
        now_set, now = published(study)
        if now_set != last_set:
            assert now_set == user.expected()[0], history
            sets.append(now_set)
        tables = [name for name in last if not name.startswith("results/")]
        assert all(now.get(name) or not last[name] for name in tables), history
        assert (
            now["slide_ages"] == last["slide_ages"] or now["slide_ages"] == user.expected()[1]["slide_ages"]
        )
    assert len(sets) > 1, "no edit ever reached the results"
    assert len(pl.read_csv(study / "results" / "metrics.csv")) == 2
