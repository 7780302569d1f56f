import csv

from samples import write_still


def test_a_sweep_on_two_workers(cli, tmp_path):
    for seed in range(30):
        write_still(tmp_path / "data" / ("ok", "bad")[seed % 2] / f"{seed}.png", (160, 80)[seed % 2], seed)
    done = cli("compare", "data", "-o", "out", "--models", "compact", "--sweep", "steps=2,3", "--workers", 2)
    assert done.returncode == 0, done.stderr
    verdicts, figures = (table.splitlines()[1:] for table in done.stdout.split("\n\n"))
    for table in (verdicts, figures):
        assert [line.split()[:2] for line in table] == [["compact", "steps=2"], ["compact", "steps=3"]]
    with (tmp_path / "out/comparison.csv").open(encoding="utf-8-sig") as table:
        assert [row["steps"] for row in csv.DictReader(table)] == ["2", "3"]
