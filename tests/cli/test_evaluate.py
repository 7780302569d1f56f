import json

import pytest
from handmade import write_model
from samples import write_still

from linelens.core.targets import Target


@pytest.fixture
def model_path(tmp_path):
    for seed, (name, level) in enumerate({"train/ok": 80, "train/bad": 160, "test/ok": 160, "test/bad": 80}.items()):
        write_still(tmp_path / "data" / name / "a.png", level, seed)
    return write_model(tmp_path / "m.onnx", targets=(Target("label", ("bad", "ok"), good=("ok",)), Target("level")))


def test_the_test_split_is_scored_and_named(cli, model_path):
    done = cli("evaluate", model_path, "data", "--json", "--report", "out/r.html")
    figures = json.loads(done.stdout)
    assert (done.returncode, figures["basis"], figures["images"]) == (0, "the test split of data", 2)
    assert figures["targets"]["label"]["errors"] == 0
    assert "the test split of data" in (model_path.parent / "out/r.html").read_text(encoding="utf-8")


def test_the_base_install_is_enough_without_a_report(cli, model_path, tmp_path):
    for package in ("torch", "sklearn", "scipy", "matplotlib", "jinja2"):
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError(name={package!r})")
    done = cli("evaluate", model_path, "data/train")
    assert done.stdout.startswith("Of 1 bad image: 1 passed.")
    refused = cli("evaluate", model_path, "data", "--report", "r.html")
    assert refused.returncode == 2
    assert "[train]" in refused.stderr


def test_an_unreadable_image_is_named_and_gives_exit_code_1(cli, model_path, tmp_path):
    (tmp_path / "data/test/bad/cut.png").write_bytes(b"\x89PNG")
    done = cli("evaluate", model_path, "data")
    assert done.returncode == 1
    assert "cut.png" in done.stdout
