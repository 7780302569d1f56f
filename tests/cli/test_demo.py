import csv
import shlex


def test_the_demo_runs_and_its_last_command_replays_its_data(cli, tmp_path):
    done = cli("demo", "weld", "-o", "my demo", "--minutes", 0.01, "--threads", 1)
    assert done.returncode == 0, done.stderr
    assert "videos" in done.stdout
    with (tmp_path / "my demo/weld-verdicts.csv").open(encoding="utf-8-sig") as table:
        assert len(list(csv.DictReader(table))) == 8
    assert (tmp_path / "my demo/weld.report.html").exists()
    _, verb, model, source, *options = shlex.split(done.stderr.splitlines()[-1])
    assert (verb, options[:2]) == ("monitor", ["--loop", "--rate"])
    assert (tmp_path / model).is_file()
    assert (tmp_path / source).is_dir()


def test_the_demo_overwrites_nothing_of_the_users(cli, tmp_path):
    (tmp_path / "casting.onnx").write_text("precious")
    assert cli("demo", "casting", "-o", ".").returncode == 2
    assert (tmp_path / "casting.onnx").read_text() == "precious"
