"""Work on a real Dask cluster, against the same work done locally."""

import math
import shutil

import chores
import pytest
from dask_cluster import running_cluster
from distributed import Client
from samples import write_video

import linelens
from linelens.experiments import rows
from linelens.training.fitting import balance
from linelens.training.fitting.defaults import candidate_for
from linelens.training.planning.plan import plan_run
from linelens.training.run import Run
from linelens.training.settings import resolve_settings


def refuse(*_):
    raise AssertionError("This should have run on a worker.")


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    """The address of a cluster whose workers have PyTorch."""
    with running_cluster(tmp_path_factory.mktemp("trainers"), torch=True) as address:
        yield address


def test_compare_gives_the_local_table(trainers, parts, tmp_path, monkeypatch):
    def table(out, **where):
        options = {"models": "compact,HOG+KNC", "good": "ok", "steps": 4, "threads": 1}
        records = linelens.compare(parts, out, **options, **where).records()
        return [record | dict.fromkeys(("ms_per_frame", "training_s", "model_file")) for record in records]

    monkeypatch.chdir(tmp_path)  # the workers are in another folder
    local = table("local")
    assert [record["error"] for record in local] == ["", ""]
    monkeypatch.setattr(rows, "_network", refuse)
    monkeypatch.setattr(rows, "_baseline", refuse)
    assert table("far", cluster=trainers) == local


def test_the_pso_search_takes_the_local_steps(trainers, parts, tmp_path, monkeypatch):
    def search(out, **where):
        options = {"model": "compact", "good": "ok", "folds": 1, "threads": 1, "batch_size": 32}
        settings = resolve_settings(**options, **where, balance="pso", pso_particles=2, pso_iterations=2)
        candidate = candidate_for(plan_run(parts.name, settings), settings)
        return balance.settle_balance(candidate, Run(tmp_path / out), math.inf)[1]

    monkeypatch.chdir(parts.parent)
    local = search("local")
    assert len({fitness for step in local for fitness in step["fitnesses"]}) > 2
    monkeypatch.setattr(balance, "fit", refuse)
    assert search("far", cluster=trainers) == local


def test_a_worker_that_dies_during_predict_loses_and_repeats_no_row(cli, model_path, tmp_path):
    video = write_video(tmp_path / "in/0.avi", [160, 120, 80] * 200)
    for number in range(1, 6):
        shutil.copy(video, video.with_stem(str(number)))
    local = cli("predict", model_path, "in", "-o", "local.csv")
    with running_cluster(tmp_path) as address, Client(address, set_as_default=False) as client:
        client.run(chores.die_inside_a_shard, tmp_path / "died")
        far = cli("predict", model_path, "in", "-o", "far.csv", "--cluster", address)
        assert len(client.nthreads()) == 1
    assert far.returncode == 0, far.stderr
    assert (tmp_path / "far.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
    assert far.stderr.split(", in ")[0] == local.stderr.split(", in ")[0]
    assert "3,600 frames" in far.stderr
    assert not (tmp_path / "far.csv.shards").exists()
