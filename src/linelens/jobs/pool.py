"""Run a function over jobs: in this process, on local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from linelens.core.console import say
from linelens.core.errors import LinelensError, SettingsError, needs_extra
from linelens.core.threads import available_cores
from linelens.jobs.journal import Journal, job_key

_CONNECT_TIMEOUT_S = 10
_DIED = "A worker died, perhaps for lack of memory. Run the same command again with fewer workers, and it resumes."
_LOST = "The Dask scheduler stopped or cannot be reached. Once it is back, run the same command again, and it resumes."


class Pool:
    """Workers that start when first needed, and stay until the `with` block ends.

    `workers` defaults to one per core; a single one is this process. `cluster` is the address of a Dask
    scheduler. With a `journal` file, jobs that it holds are skipped, and answers come back as JSON types.
    A job may return an exception in place of an answer: that is passed on, and the next run tries the job again.
    """

    def __init__(self, workers: int | None = None, cluster: str | None = None, journal: Path | None = None) -> None:
        if workers is not None and workers < 1:
            raise SettingsError(f"--workers must be at least 1, not {workers}.")
        self.workers = workers or available_cores()
        self._cluster = cluster
        self._journal = Journal(journal) if journal else None
        self._executor: Executor | None = None
        self._deaths: tuple[type[Exception], ...] = (BrokenExecutor,)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor = None
        self._cleanup.close()

    def map(self, function: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
        """The answers of a module-level function for picklable jobs, in the order of the jobs."""
        journal = self._journal
        keys = [job_key(function, job) if journal else str(place) for place, job in enumerate(jobs)]
        answers = journal.answers if journal else {}
        finished = self._run(function, {key: job for key, job in zip(keys, jobs, strict=True) if key not in answers})
        for key in keys:
            while key not in answers:
                done, answer = next(finished)
                answers[done] = journal.add(done, answer) if journal and not isinstance(answer, Exception) else answer
            yield answers[key]

    def _run(self, function: Callable[[Any], Any], jobs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Keys and answers as the jobs finish, so that a slow job does not keep the others out of the journal."""
        if self.workers == 1 and not self._cluster:
            yield from ((key, function(job)) for key, job in jobs.items())
            return
        if self._executor is None:
            self._executor = self._connect(self._cluster) if self._cluster else self._spawn()
        try:
            keys = {self._executor.submit(function, job): key for key, job in jobs.items()}
            for future in as_completed(keys):
                yield keys[future], future.result()
        except self._deaths as error:
            raise LinelensError(_DIED) from error
        except CancelledError as error:
            raise LinelensError(_LOST) from error

    def _spawn(self) -> Executor:
        # Unlike multiprocessing's, loky's workers do not run the user's script again, so it needs no __main__ guard.
        with needs_extra("train"):
            from joblib.externals.loky import ProcessPoolExecutor

        threads = str(max(1, available_cores() // self.workers))
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
        executor = ProcessPoolExecutor(self.workers, env=limits)
        self._cleanup.callback(executor.shutdown, kill_workers=True)
        return executor

    def _connect(self, address: str) -> Executor:
        with needs_extra("cluster"):
            from distributed import Client, KilledWorker

        try:
            client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SettingsError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        self._cleanup.callback(client.close)
        self._deaths = (KilledWorker,)
        if not client.nthreads():
            say(f"The scheduler at {address} has no workers yet. Waiting for one to join.")
        return client.get_executor(pure=False)


def run_jobs(
    function: Callable[[Any], Any],
    jobs: Sequence[Any],
    *,
    journal: Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[Any]:
    """One `Pool.map`, with no more local workers than there are jobs."""
    with Pool(min(available_cores() if workers is None else workers, len(jobs) or 1), cluster, journal) as pool:
        yield from pool.map(function, jobs)
