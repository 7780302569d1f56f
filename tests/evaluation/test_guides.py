"""The commands of the guides to evaluating and adjusting run."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main
from handmade import write_model, write_spot_model
from spots import spot_folders

import linelens
from linelens.cli.main import build_app
from linelens.core.targets import Target
from linelens.evaluation.held_out import held_out_scores


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("evaluation.md", ["part.html", "change.html", "explained/sheet.png"]),
        ("adjust.md", ["lenient.onnx", "strict.onnx", "spec.onnx", "wider.onnx", "spring.onnx"]),
    ],
)
def test_the_guide_runs(tmp_path, monkeypatch, page, written):
    monkeypatch.chdir(tmp_path)
    data = spot_folders(tmp_path / "DATA", ok=range(130, 160), pit=range(90, 125))
    spot_folders(tmp_path / "SOURCE", new=[40])
    plain = linelens.load(write_spot_model("old.onnx"))
    for name in ("part.onnx", "new.onnx"):
        write_spot_model(name, held_out=held_out_scores(plain.card, linelens.evaluate(plain, data)))
    write_model("weld.onnx", targets=(Target("state", ("bad", "ok"), good=("ok",)), Target("power_w")))
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    # The examples of `compare` need pretrained weights, or nine trainings.
    for line in re.findall(r"^linelens ((?!compare).*)", text, re.MULTILINE):
        words = [word.removesuffix("...") for word in shlex.split(line, comments=True)]
        assert not typer.main.get_command(build_app()).main(words, standalone_mode=False), line
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    assert all((tmp_path / name).exists() for name in written)
