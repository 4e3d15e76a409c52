"""The code in README.md and docs/ works as written."""

import re
import shutil
import tomllib
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from histo_assets.cli.main import app
from histo_assets.demo.study import add_settings
from histo_assets.encoders.registry import _declared
from histo_assets.study import Study
from histo_assets_tests.docs import desk
from histo_assets_tests.docs.excuses import EXCUSES
from histo_assets_tests.docs.pages import PAGES, ROOT, anchors, blocks, inline

pytestmark = pytest.mark.slow

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_STUDY = re.compile(r"([\w-]*study|STUDY)(/.*)?")


def command_of(words):
    """The command that the words after `histo` name, and its arguments."""
    command = get_command(app)
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def is_excused(words):
    return any(re.search(pattern, " ".join(words) + " ") for pattern in EXCUSES)


def histo(*words):
    result = CliRunner().invoke(app, list(words), catch_exceptions=False)
    assert result.exit_code == 0, f"histo {' '.join(words)}\n{result.output}"
    return result.stdout


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The reader's files, and a finished study of them."""
    inputs, study = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("study")
    desk.write_inputs(inputs)
    desk.write_study(study, inputs)
    histo("run", str(study))
    return inputs, study


def run_command(words, finished_study):
    assert words[0] == "histo", f"Run or excuse: {' '.join(words)}"
    words = [re.sub("^/data/", "data/", word) for word in words[1:]]
    assert not any(word.startswith(("/", "~")) for word in words), f"Leaves the test's folder: {words}"
    named = [Path(found[1]) for word in words if (found := _STUDY.fullmatch(word))]
    if named and words[0] != "init" and not named[0].exists():
        shutil.copytree(finished_study, named[0])
    if words[-2:-1] == [">"]:
        Path(words[-1]).write_text(histo(*words[:-2]))
    else:
        histo(*words)
    if words[0] == "init":
        # A small model, and the finished study's results, which count only where their fingerprints agree.
        add_settings(Path(words[1]), desk.SMALL)
        ignored = shutil.ignore_patterns("study.toml")
        shutil.copytree(finished_study, words[1], ignore=ignored, dirs_exist_ok=True)


def _runs(block):
    return block.language == "python" or not all(map(is_excused, block.commands))


@pytest.mark.parametrize("page", [p for p in PAGES if any(map(_runs, blocks(p)))], ids=lambda page: page.name)
def test_commands_and_python_run(page, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "desk"))
    variables = {}
    for block in blocks(page):
        if block.language == "python":
            if "my-study" in block.text:
                shutil.copytree(finished[1], "my-study", dirs_exist_ok=True)
            exec(block.text, variables)
        for words in block.commands:
            if not is_excused(words):
                run_command(words, finished[1])


def test_the_walk_through_finds_its_effect_in_three_commands(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "desk"))
    commands = next(iter(blocks(ROOT / "docs" / "questions.md"))).commands
    printed = [histo(*words[1:]) for words in commands]
    assert (len(printed), "usable" in printed[1]) == (3, True)
    smoking = pl.read_csv("effects.csv").filter(variable="Smoking").row(0, named=True)
    assert smoking["low_years"] < 6 < smoking["high_years"]
    assert (smoking["q"] < 0.001, Path("effects.svg").exists()) == (True, True)


@each_page
def test_excused_commands_parse(page):
    for words in (words for block in blocks(page) for words in block.commands):
        if "histo" in words and (words[0] == "histo" or words[words.index("histo") - 1] == "--"):
            command, arguments = command_of(words[words.index("histo") + 1 :])
            assert not hasattr(command, "commands"), words
            command.make_context(
                "histo", arguments[: arguments.index(">")] if ">" in arguments else arguments
            )


@each_page
def test_commands_in_prose_exist_with_their_options(page):
    for code in inline(page, "code_inline"):
        if code.content.startswith("histo "):
            command, arguments = command_of(code.content.split()[1:])
            known = {name for parameter in command.params for name in parameter.opts} | {"--help"}
            assert set(re.findall(r"--[a-z-]+", code.content)) <= known, code.content
            assert not (hasattr(command, "commands") and set(arguments) - known), code.content


@each_page
def test_settings_are_valid(page, tmp_path):
    """Blocks, and the likes of `[clock] alpha = 2.0` in prose."""
    texts = [block.text for block in blocks(page) if block.language == "toml"]
    spans = (re.fullmatch(r"(\[[\w.]+\]) (\w+ = .*)", code.content) for code in inline(page, "code_inline"))
    for text in texts + [span.expand(r"\1\n\2") for span in spans if span]:
        settings = tomllib.loads(text)
        if settings.keys() & {"base", "loader"}:
            (tmp_path / "encoder.toml").write_text(text)
            _declared(tmp_path / "encoder.toml")
        else:
            inputs = {"metadata": "slides.csv"} | settings.get("inputs", {})
            Study.checked(settings | {"folder": tmp_path, "inputs": inputs}, text)


@each_page
def test_links_lead_somewhere(page):
    for link in inline(page, "link_open", "image"):
        if "://" not in (target := link.attrs.get("href") or link.attrs["src"]):
            name, _, anchor = target.partition("#")
            assert (file := page.parent / (name or page.name)).exists(), target
            assert not anchor or anchor in anchors(file), target
