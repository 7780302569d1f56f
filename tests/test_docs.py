"""The guides' examples run, and the reference is whole."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from linelens.data.demo import draw_demo
from linelens.training.settings import Settings, resolve_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("kind", "pages"), [("casting", ["inspect-parts.md", "model-file.md"]), ("weld", ["welds.md"])]
)
def test_the_guides_run(cli, tmp_path, kind, pages):
    draw_demo(kind, tmp_path / f"demo-{kind}" / f"{kind}-data")
    for line in "".join(blocks(pages[0], "sh")).splitlines():
        _, verb, *words = shlex.split(line)
        shortened = {"train": ["--model", "compact", "--steps", "60", "--threads", "1"], "bench": ["--seconds", "0.1"]}
        done = cli(verb, *words, *shortened.get(verb, []))
        assert done.returncode == 0, done.stderr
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
