"""The guides' examples run, and the reference is whole."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import msgspec
import pytest
import typer.main
from dask_cluster import running_cluster
from handmade import write_model
from samples import write_still

import linelens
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
    for name, folder in {"parts": "train", "good": "val/defect", "new": "val/ok", "hot-folder": "test/ok"}.items():
        (drawn / folder).rename(tmp_path / name)
    for words in commands(ROOT / "README.md"):
        if words[0] != "demo":  # which has tests of its own
            run_shortened(cli, *words)
    assert all((tmp_path / name).exists() for name in ("part.report.html", "verdicts.csv", "linelens-history"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_valid_options(page):
    verbs = typer.main.get_command(build_app()).commands
    for verb, *words in commands(page):
        verbs[verb].make_context(verb, words)


def test_the_guide_runs_and_a_program_of_its_own_gives_the_same_verdicts(cli, tmp_path):
    test = draw_demo("casting", tmp_path / "demo-casting" / "casting-data") / "test"
    for number, file in enumerate(sorted(test.glob("ok/*"))[:12]):  # failed lights, and a defect of no known class
        image = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(file), image // 4 if number % 2 else cv2.line(image, (30, 30), (90, 60), 255, 4))
    for words in commands(ROOT / "docs" / "inspect-parts.md"):
        run_shortened(cli, *words)
    [code] = blocks("model-file.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    files, verdicts = zip(*map(str.split, printed.splitlines()), strict=True)
    results = linelens.load(tmp_path / "part.onnx").stream([tmp_path / file for file in files])
    assert list(verdicts) == [result.verdict for result in results]
    assert set(verdicts) == {"pass", "review", "reject"}


def test_the_weld_guide_runs(cli, tmp_path):
    draw_demo("weld", tmp_path / "demo-weld" / "weld-data")
    for words in commands(ROOT / "docs" / "welds.md"):
        run_shortened(cli, *words)
    assert list(tmp_path.rglob("*.csv"))


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Run a command in this process, which saves importing PyTorch for each."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        assert not typer.main.get_command(build_app()).main(list(words), standalone_mode=False), words

    return run


def test_the_monitor_page_runs(cli, tmp_path):
    write_model(tmp_path / "part.onnx")
    write_still(tmp_path / "camera/a.png", 160)
    for words in commands(ROOT / "docs/monitor.md"):
        run_shortened(cli, *words)
    assert (tmp_path / "linelens-history").exists()


def test_the_cluster_page_runs(run_here, tmp_path):
    write_model(tmp_path / "part.onnx")
    write_still(tmp_path / "archive/a.png", 160)
    with running_cluster(tmp_path) as address:
        for words in commands(ROOT / "docs/cluster.md"):
            words[words.index("--cluster") + 1] = address
            run_here(*(word.removeprefix("/mnt/") for word in words))
    assert ",pass," in (tmp_path / "results/verdicts.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("page", "learned", "new", "good"),
    [
        ("large-images.md", "plates", "new-plates", "ok"),
        ("casting-paper.md", "casting/train", "casting/test", "ok_front"),
        ("weld-paper.md", "welds", "frames", "ok"),
    ],
)
def test_the_families_pages_run(run_here, tmp_path, page, learned, new, good):
    """`compare` is left out: the papers' tables have 5 to 13 rows each."""
    table = ["file,state,level"]
    for seed in range(32):
        label, level = [(good, 160), ("bad", 80)][seed % 2]
        write_still(tmp_path / (learned if seed < 30 else new) / label / f"{seed}.png", level + seed, seed)
        table.append(f"{label}/{seed}.png,{label},{level + seed}")
    if page == "weld-paper.md":  # whose search needs a value as well as a class
        (tmp_path / learned / "labels.csv").write_text("\n".join(table[:-2]))
    short = "--steps 2 --threads 1 --set folds=1 --set pso_particles=1 --set pso_iterations=1"
    for verb, *words in commands(ROOT / "docs" / page):
        if verb != "compare":
            words = [word.replace("X,Y,W,H", "0,0,48,32") for word in words]
            run_here(verb, *words, *(short.split() if verb == "train" else ()))
    assert any(tmp_path.glob("*/findings.csv"))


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
