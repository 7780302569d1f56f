import os
import subprocess
import sys

import chores
import pytest
from dask_cluster import running_cluster
from distributed import Client

from linelens.core.errors import LinelensError, SettingsError
from linelens.jobs import Pool, run_jobs


def runs(folder):
    return {int(path.name[4:]): len(path.read_text()) for path in folder.glob("ran-*")}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_restart_skips_finished_jobs_and_gives_the_same_answers(tmp_path, workers):
    def run(numbers):
        jobs = [(tmp_path, number) for number in numbers]
        return list(run_jobs(chores.square, jobs, journal=tmp_path / "journal.jsonl", workers=workers))

    first = run([3, 1, 2, 1])
    assert [answer["square"] for answer in first] == [9, 1, 4, 1]
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('\n["torn by a cra')
    second = run([5, 3, 1, 2, 1])
    assert second[1:] == first
    assert run([5]) == second[:1]
    assert runs(tmp_path) == {1: 1, 2: 1, 3: 1, 5: 1}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failing_job_raises_its_own_error(tmp_path, workers):
    with pytest.raises(ValueError, match="negative"):
        list(run_jobs(chores.square, [(tmp_path, 2), (tmp_path, -1)], workers=workers))


def test_a_pool_keeps_its_workers_and_one_worker_is_this_process():
    with Pool(2) as pool:
        ids = {answer for _ in range(5) for answer in pool.map(chores.process_id, range(4))}
    assert len(ids) <= 2
    assert os.getpid() not in ids
    assert list(run_jobs(chores.process_id, [0, 1], workers=1)) == [os.getpid()] * 2


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from linelens.jobs import run_jobs\nprint(list(run_jobs(abs, [-1, -2, 3], workers=2)))")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120).strip() == "[1, 2, 3]"


def test_a_dead_local_worker_is_a_plain_error_and_the_run_resumes(tmp_path):
    jobs = [(tmp_path, number) for number in range(6)]
    with pytest.raises(LinelensError, match="worker died"):
        list(run_jobs(chores.die_once, jobs, workers=2, journal=tmp_path / "journal"))
    assert list(run_jobs(chores.die_once, jobs, workers=2, journal=tmp_path / "journal")) == [0, 1, 4, 9, 16, 25]


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    jobs = [(tmp_path, number) for number in range(8)]
    with running_cluster(tmp_path) as address:
        answers = list(run_jobs(chores.die_once, jobs, cluster=address, journal=tmp_path / "journal"))
    assert (tmp_path / "died").exists()
    assert answers == [number**2 for number in range(8)]


def test_a_scheduler_that_stops_is_a_plain_error(tmp_path):
    with running_cluster(tmp_path) as address:
        with Client(address, set_as_default=False) as client:
            scheduler = client.run_on_scheduler(os.getpid)
        with pytest.raises(LinelensError, match="scheduler stopped"):
            list(run_jobs(chores.stop_and_wait, [scheduler], cluster=address))


def test_bad_settings():
    with pytest.raises(SettingsError, match="at least 1"):
        list(run_jobs(abs, [1], workers=0))
    with pytest.raises(SettingsError, match="Cannot reach"):
        list(run_jobs(abs, [1], cluster="nonsense://127.0.0.1:1"))
