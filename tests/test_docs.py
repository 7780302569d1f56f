"""The guides' examples run, and the reference is whole."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import typer.main

from linelens.cli.main import build_app
from linelens.data.demo import draw_demo
from linelens.training.settings import Settings, resolve_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTENED = {
    "train": "--model compact --steps 60 --threads 1",
    "bench": "--seconds 0.1",
    "monitor": "--once --rate 1000 --port 0",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    """The words after `linelens` in each command of the page's code blocks."""
    code = "".join(re.findall(r"```\w*\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"(?:^|&& )linelens (.*)", code, re.MULTILINE)]


def run_shortened(cli, verb, *words):
    done = cli(verb, *words, *SHORTENED.get(verb, "").split())
    assert done.returncode == 0, done.stderr


def test_the_readme_runs(cli, tmp_path):
    drawn = draw_demo("casting", tmp_path / "drawn")
    for name, folder in {"parts": "train", "new": "val/ok", "hot-folder": "test/ok"}.items():
        (drawn / folder).rename(tmp_path / name)
    for words in commands(ROOT / "README.md"):
        if words != ["demo"]:  # which has tests of its own
            run_shortened(cli, *words)
    assert all((tmp_path / name).exists() for name in ("part.report.html", "verdicts.csv", "linelens-history"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_valid_options(page):
    verbs = typer.main.get_command(build_app()).commands
    for verb, *words in commands(page):
        verbs[verb].make_context(verb, words)


@pytest.mark.parametrize(
    ("kind", "pages"), [("casting", ["inspect-parts.md", "model-file.md"]), ("weld", ["welds.md"])]
)
def test_the_guides_run(cli, tmp_path, kind, pages):
    draw_demo(kind, tmp_path / f"demo-{kind}" / f"{kind}-data")
    for words in commands(ROOT / "docs" / pages[0]):
        run_shortened(cli, *words)
    for code in (code for page in pages for code in blocks(page, "python")):
        assert re.search(
            "pass|reject|review", subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
        )


def test_every_setting_is_listed_and_the_example_is_valid(tmp_path):
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "settings.md").read_text("utf-8"), re.MULTILINE)
    assert {field.name for field in msgspec.structs.fields(Settings)} <= set(listed)
    (tmp_path / "part.toml").write_text(blocks("settings.md", "toml")[0])
    assert resolve_settings(tmp_path / "part.toml").size == (256, 128)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        goal = page.parent / file if file else page
        assert goal.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", goal.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
