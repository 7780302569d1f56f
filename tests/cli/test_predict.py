import csv
import io
import json
import subprocess
import sys
from contextlib import suppress

import cv2
import pytest
from dask_cluster import running_cluster
from samples import write_still, write_video

import linelens
from linelens.core.errors import SettingsError
from linelens.runtime.archive import Setup, Shard, cluster_text, judge_shard
from linelens.runtime.listing import Listing


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def inputs(tmp_path):
    write_still(tmp_path / "in/=1+1, 缺陷.png", 80)
    write_still(tmp_path / "in/b10.png", 120)
    write_still(tmp_path / "in/b9.png", 160)
    write_video(tmp_path / "in/c.avi", [160] * 80 + [80] * 3 + [160] * 17)
    return tmp_path / "in"


def test_a_pipe_a_csv_and_json_lines_hold_the_same_rows(cli, model_path, inputs):
    (inputs / "b9x.jpg").write_text("not an image")
    piped = cli("predict", model_path, "in", env={"PYTHONIOENCODING": "cp1252"})
    assert [cli("predict", model_path, "in", "-o", name).returncode for name in ("v.csv", "v.jsonl")] == [1, 1]
    rows = rows_of(inputs.parent / "v.csv")
    assert rows == list(csv.DictReader(io.StringIO(piped.stdout)))
    assert [row["verdict"] for row in rows[:5]] == ["reject", "pass", "fault", "review", "pass"]
    assert [row["frame"] for row in rows[4:]] == list(map(str, range(100)))
    assert "104 frames: 1 fault" in piped.stderr
    records = list(map(json.loads, (inputs.parent / "v.jsonl").read_text(encoding="utf-8").splitlines()))
    assert list(records[0]) == list(rows[0])
    assert [finding["label"] for finding in records[0]["findings"]] == ["bad"] * int(rows[0]["findings"]) != []
    assert [record["level"] for record in records] == [float(row["level"]) if row["level"] else None for row in rows]


def test_per_file_with_min_run_and_plot(cli, model_path, inputs):
    assert cli("predict", model_path, "in/c.avi", "--per", "file", "-o", "a.csv").returncode == 0
    (row,) = rows_of(inputs.parent / "a.csv")
    assert (row["verdict"], row["frames"], row["state"], row["stretches"]) == ("pass", "100", "ok", "")
    cli("predict", model_path, "in", "--per", "file", "--min-run", 3, "-o", "b.csv", "--plot", "plots")
    stretches = rows_of(inputs.parent / "b.csv")[-1]["stretches"]
    assert stretches == "reject in frames 80-82 (0.8000-0.8200 s): state is bad"
    cli("predict", model_path, "in/c.avi", "--per", "file", "--min-run", 3, "-o", "c.jsonl")
    (stretch,) = json.loads((inputs.parent / "c.jsonl").read_text(encoding="utf-8"))["stretches"]
    assert (stretch["first_frame"], stretch["end_s"]) == (80, pytest.approx(0.82))
    (plot,) = (inputs.parent / "plots").iterdir()
    assert cv2.imread(str(plot)).std() > 10


def test_a_video_that_is_cut_off_never_passes(cli, model_path, inputs):
    whole = (inputs / "c.avi").read_bytes()
    (inputs / "c.avi").write_bytes(whole[: len(whole) // 2])
    done = cli("predict", model_path, "in/c.avi", "--per", "file", "--plot", "plots")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert (done.returncode, row["verdict"], row["state"]) == (1, "fault", "")
    (inputs / "d.avi").write_bytes(whole[:300])
    cli("predict", model_path, "in", "--plot", "plots")
    assert sorted(plot.name for plot in (inputs.parent / "plots").iterdir()) == ["c.plot.png", "d.plot.png"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing"], "does not exist"),
        (["in", "-o", "in/b9.png"], "must end in"),
        (["in", "-o", "in/labels.csv"], "also an input"),
        (["in", "--plot", "in/plots"], "inside the input"),
        (["in", "--cluster", "tcp://127.0.0.1:1"], "needs -o"),
    ],
)
def test_mistakes_stop_it_before_anything_is_written(cli, model_path, inputs, words, message):
    (inputs / "labels.csv").write_text("precious")
    done = cli("predict", model_path, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert (inputs / "labels.csv").read_text() == "precious"


def test_a_closed_pipe_ends_it_quietly(model_path, inputs):
    command = [sys.executable, "-m", "linelens", "predict", model_path, *[inputs / "c.avi"] * 50]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="under Wine, timing the import of ONNX Runtime crashes Python")
def test_one_jpeg_needs_no_heavy_import(cli, model_path, tmp_path):
    write_still(tmp_path / "a.jpg", 160)
    done = cli("predict", model_path, "a.jpg", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"rich", "cv2", "av", "torch", "matplotlib"}


def test_help_needs_no_heavy_import(cli):
    done = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"onnxruntime", "cv2", "numpy", "torch"}


def test_a_terminal_gets_a_table(model_path, inputs):
    model = linelens.load(model_path)
    (text,) = Listing(model.card, "table", by_file=False).text(model.batches([inputs / "b9.png", model_path]))
    header, good, fault = (line.split() for line in text.strip().splitlines())
    assert header == ["file", "frame", "verdict", "state", "level", "anomaly", "findings", "reason"]
    assert good[1:5] + good[6:] == ["0", "pass", "ok", "(100%)", "±5", "0.29", "0"]
    assert fault[2] == "fault"


def test_a_cluster_without_pytorch_gives_the_local_rows_and_resumes(cli, model_path, inputs, tmp_path):
    write_video(inputs / "d.avi", [80] * 10)
    (inputs / "e.png").write_text("not an image")
    with suppress(OSError):  # Windows may not allow links
        (inputs / "f.png").symlink_to("gone.png")
    with running_cluster(tmp_path) as address:
        for per in ("frame", "file"):
            words = ["in", "--per", per, "--fps", 5000, "--start", 2, "--end", -3]
            cli("predict", model_path, *words, "-o", "local.csv")
            done = cli("predict", model_path.name, *words, "-o", "far.csv", "--cluster", address)
            assert done.returncode == 1
            assert (tmp_path / "far.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
        assert not (tmp_path / "far.csv.shards").exists()

        def start():
            model = linelens.load(model_path)
            listing = Listing(model.card, "csv", by_file=True)
            options = {"cluster": address, "folder": tmp_path / "shards", "threads": 1, "device": "cpu"}
            return cluster_text(model, iter([inputs / "c.avi", inputs / "d.avi"]), listing, **options)

        broken_off = start()
        first = next(broken_off)
        broken_off.close()
        (shard,) = (path for path in (tmp_path / "shards").glob("[0-9a-f]*") if path.read_text() == first)
        shard.write_text("kept\n")
        assert [line.split(",")[0] for line in start()] == ["kept\n", str(inputs / "d.avi")]


def test_a_worker_without_the_shared_files_stops_the_run(model_path, tmp_path):
    model = linelens.load(model_path)
    setup = Setup(model_path, model.checksum, 1, "cpu", None, "csv", False, model.card.file_rule, tmp_path, tmp_path)
    with pytest.raises(SettingsError, match="shared storage"):
        judge_shard(Shard(setup, (("elsewhere.png", 1234, 1),)))
